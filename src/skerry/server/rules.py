"""Who may call each route of a team's server. A route that is not listed here is refused."""

from typing import NamedTuple

from skerry.model.accounts import Role
from skerry.model.errors import ForbiddenError


class Rule(NamedTuple):
    role: Role
    deed: str = ""  # what it changes, for refusals and the audit trail; empty if it only reads
    is_for_own_jobs: bool = False  # unless an admin asks
    is_frequent: bool = False  # its reply does not wait for its audit entry


def _member(deed: str) -> Rule:
    return Rule(Role.MEMBER, deed)


def _owner(deed: str) -> Rule:
    return Rule(Role.MEMBER, deed, is_for_own_jobs=True)


def _admin(deed: str) -> Rule:
    return Rule(Role.ADMIN, deed)


_VIEWER, _MEMBER, _ADMIN = Rule(Role.VIEWER), Rule(Role.MEMBER), Rule(Role.ADMIN)

# None marks a route that acts on the server's own machine, and is for personal servers alone.
RULES: dict[str, Rule | None] = {
    # Jobs
    "GET /v1/jobs": _VIEWER,
    "GET /v1/jobs/{job}": _VIEWER,
    "GET /v1/jobs/{job}/explanation": _VIEWER,
    "GET /v1/jobs/{job}/profile": _VIEWER,
    "GET /v1/jobs/{job}/output": _VIEWER,
    "POST /v1/wait": _VIEWER,
    "POST /v1/reliance": _VIEWER,
    "POST /v1/logs": _VIEWER,
    "POST /v1/job-files": _VIEWER,
    "POST /v1/explain": _VIEWER,
    "POST /v1/check": _MEMBER,
    "POST /v1/jobs": Rule(Role.MEMBER, "submit jobs", is_frequent=True),
    "POST /v1/cancel": _owner("cancel jobs"),
    "POST /v1/jobs/{job}/cancel": _owner("cancel a job"),
    "POST /v1/jobs/{job}/release": _owner("release a job"),
    "GET /v1/jobs/{job}/retry": _owner(""),
    "POST /v1/jobs/{job}/retry": _owner("retry a job"),
    "POST /v1/jobs/{job}/beside": None,
    "POST /v1/jobs/{job}/terminal": _owner("run a command in a job"),
    "POST /v1/jobs/{job}/visits": _owner("run in an allocation"),
    "GET /v1/jobs/{job}/tunnel": _member("connect to a service"),
    "POST /v1/tunnels/{tunnel}": _MEMBER,
    "GET /v1/applies": _VIEWER,
    "GET /v1/applies/{name}": _VIEWER,
    "PUT /v1/applies/{name}": _member("apply a file"),
    "DELETE /v1/applies/{name}": _member("delete what was applied"),
    # Files
    "GET /v1/trees/{digest}": _VIEWER,
    "POST /v1/trees": _MEMBER,
    "POST /v1/trees/{digest}": _MEMBER,
    "POST /v1/missing": _MEMBER,
    "POST /v1/packs": _MEMBER,
    "GET /v1/datasets": _VIEWER,
    "POST /v1/datasets": _member("add a dataset"),
    "DELETE /v1/datasets/{name}": _member("remove a dataset"),
    "POST /v1/datasets/{name}/stage": _member("stage a dataset"),
    "GET /v1/transfers/{order}": _MEMBER,
    "POST /v1/datasets/{name}/verify": _member("verify a dataset"),
    "POST /v1/gc": _member("remove unused files"),
    # Clusters
    "GET /v1/clusters": _VIEWER,
    "POST /v1/cluster-files": _ADMIN,
    "POST /v1/cluster-logins": _ADMIN,
    "POST /v1/cluster-suggestions": _ADMIN,
    "POST /v1/clusters/{name}/refresh": _ADMIN,
    "POST /v1/clusters/{name}/check": _ADMIN,
    "PUT /v1/clusters": _admin("add or change clusters"),
    "DELETE /v1/clusters/{name}": _admin("remove a cluster"),
    "POST /v1/clusters/{name}/drain": _admin("drain a cluster"),
    "POST /v1/clusters/{name}/resume": _admin("resume a cluster"),
    # Accounts
    "GET /v1/me": _VIEWER,
    "GET /v1/tenants": _VIEWER,
    "PATCH /v1/tenants/{name}": _admin("add or change a tenant"),
    "GET /v1/users": _VIEWER,
    "PATCH /v1/users/{name}": _admin("add or change a user"),
    "DELETE /v1/users/{name}": _admin("remove a user"),
    "GET /v1/tokens": _VIEWER,
    "POST /v1/tokens": Rule(Role.VIEWER, "make a token"),
    "DELETE /v1/tokens/{token}": Rule(Role.VIEWER, "revoke a token"),
    "GET /v1/audit": _ADMIN,
    # The server
    "GET /v1/usage": _VIEWER,
    "GET /v1/server": _VIEWER,
    "POST /v1/dashboard": Rule(Role.VIEWER, "sign in to the dashboard"),
    "POST /v1/server/stop": None,
    "GET /metrics": _VIEWER,
}


def rule_for(method: str, path: str) -> Rule:
    if not (rule := RULES.get(f"{method} {path}")):
        raise ForbiddenError(
            "a team's server is stopped by a signal, on its own machine"
            if path.endswith("/stop")
            else "only a personal server does that"
        )
    return rule
