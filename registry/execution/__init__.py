"""Select releases, and run jobs on them here or on a Dask cluster."""
