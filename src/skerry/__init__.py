"""One queue for all of a team's clusters.

Jobs import `skerry.storage` and commands start often, so nothing loads until it is asked for.
"""

from importlib import import_module

__version__ = "0.1.0"
__all__ = ["Client", "Job", "JobHandle", "SkerryError"]

TYPE_CHECKING = False  # importing `typing` for its own flag would cost more than this module
if TYPE_CHECKING:
    from skerry.client.api import Client
    from skerry.client.handle import JobHandle
    from skerry.model.errors import SkerryError
    from skerry.model.job import Job

_HOMES = {
    "Client": "skerry.client.api",
    "JobHandle": "skerry.client.handle",
    "Job": "skerry.model.job",
    "SkerryError": "skerry.model.errors",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'skerry' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
