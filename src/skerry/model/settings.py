"""The server's own settings, from `server.yaml` in its home."""

from typing import Annotated

from pydantic import Field

from skerry.model.fields import Duration, Settings, Size
from skerry.model.units import GIB


class ServerSettings(Settings):
    collect_limit: Size = 10 * GIB  # a larger output stays at its cluster
    idle_exit: Duration = 600.0
    race: Annotated[int, Field(ge=1, le=16)] = 1
