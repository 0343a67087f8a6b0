"""A plain program as a host: what the loader does as it starts, and the libraries that it opens by hand."""
