"""Run the matrix on Dask distributed. Nothing imports this without a scheduler."""
