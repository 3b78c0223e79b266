"""`pa-tui process`: scans processed once with no engine, on this machine or on a Dask cluster."""
