"""The process that runs models for one release. It needs only numpy and Python 3.10."""
