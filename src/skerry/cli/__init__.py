"""The `skerry` command: thin commands over the Python client."""
