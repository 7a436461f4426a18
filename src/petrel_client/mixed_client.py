"""Petrel keeps one of these for each thread, behind `Client`. Here one object serves all."""

from petrel_client.client import Client as MixedClient

__all__ = ["MixedClient"]
