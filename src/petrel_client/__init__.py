"""The Petrel SDK's names, over `skerry.storage`. See docs/petrel.md for what differs."""

from petrel_client.version import version as __version__

__all__ = ["__version__"]
