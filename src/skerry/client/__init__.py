"""The Python API: a client of the HTTP API, as the command line is."""
