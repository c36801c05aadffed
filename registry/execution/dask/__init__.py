"""Run jobs on Dask distributed. Nothing imports this without a scheduler."""
