"""What every layer shares: errors, arrays, labelled data, geometries, chunks and Dask."""
