"""The dashboard. Only `links` is loaded with the server; the rest waits until it is asked for."""
