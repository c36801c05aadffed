"""Run a policy on any backend. Workers import this, so it needs only numpy and Python 3.10."""
