"""Traces in, figures out, through the same scheduler that the server runs."""
