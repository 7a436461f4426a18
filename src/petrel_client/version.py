"""Petrel's second major version is the surface that this matches."""

from skerry import __version__

version = f"2.0+skerry.{__version__}"
