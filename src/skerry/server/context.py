"""What every route is given."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import Depends, Request

from skerry.control import views
from skerry.control.control import Control
from skerry.control.services import Caller, Services
from skerry.home import Home, installed_version
from skerry.server.bell import Bell


@dataclass
class Context:
    control: Control
    bell: Bell
    home: Home
    version: str = field(default_factory=installed_version)
    started_at: float = field(default_factory=time.time)
    last_request_at: float = field(default_factory=time.monotonic)
    open_requests: int = 0
    stopping: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(frozen=True)
class Call:
    """One request: the server, and who asks."""

    context: Context
    control: Control
    services: Services
    caller: Caller

    def job(self, reference: str) -> sa.Row[Any]:
        return views.find_job(self.services.database, self.caller, reference)


async def _call(request: Request) -> Call:
    context: Context = request.app.state.context
    services = context.control.services
    # Only the owner can reach the socket.
    return Call(context, context.control, services, services.owner)


Asked = Annotated[Call, Depends(_call)]
