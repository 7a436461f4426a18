"""The API with the routes that only a team has, the dashboard, and the guard before both."""

from collections.abc import Callable

from fastapi import FastAPI
from starlette.types import ASGIApp

from skerry.server.app import Door, create_api
from skerry.server.context import Context
from skerry.server.dashboard.app import create_dashboard
from skerry.server.dashboard.rendering import TEMPLATES
from skerry.server.team import accounts, metrics
from skerry.server.team.guard import Guard

ROUTERS = (accounts.router, metrics.router)


def prepare_api() -> FastAPI:
    """All that a standby can do ahead, so that it takes over the sooner."""
    for name in TEMPLATES.list_templates():
        TEMPLATES.get_template(name)
    return create_api(*ROUTERS)


def create_team_app(api: FastAPI, context: Context, count_standbys: Callable[[], int]) -> ASGIApp:
    """Before the loop starts, so that no job is placed without its tenant's quota."""
    services = context.control.services
    for tenant in services.accounts.tenants:
        accounts.tell_scheduler(context.control, tenant)
    api.state.context = context
    api.state.metrics = measures = metrics.Metrics(context, count_standbys)
    services.ledger.side_books.append(measures.count_ends)
    return Door(Guard(api, create_dashboard(context), context, measures), context)
