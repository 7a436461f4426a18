"""Templates. Whatever they print is escaped, and its control characters are made visible."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from skerry.model.units import counted, format_size
from skerry.server.dashboard import text
from skerry.storage.profile.figures import format_duration as format_latency


def _finalize(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return text.visible(value)
    return "" if value is None else value


@jinja2.pass_context
def _here(context: jinja2.runtime.Context, **changes: object) -> str:
    """This page's address, with some of its query changed. None takes a key out."""
    request: Request = context["request"]
    query = _query({**request.query_params, **changes})
    return quote(request.scope["path"]) + (f"?{query}" if query else "")


def _query(values: dict[str, object]) -> str:
    """A file's name need not be UTF-8."""
    given = {key: value for key, value in values.items() if value not in (None, "")}
    return urlencode(given, safe="/", errors="surrogateescape")


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_finalize,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals["here"] = _here
TEMPLATES.filters |= {
    "ago": text.ago,
    "counted": counted,
    "id_ranges": text.id_ranges,
    "lasted": text.lasted,
    "latency": format_latency,
    "number": text.number,
    "percent": text.percent,
    "prose": text.prose,
    "query": _query,
    "resources": text.resources,
    "run_time": text.run_time,
    "size": format_size,
    "utc": lambda at: datetime.fromtimestamp(at, UTC),
}


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    visitor = getattr(request.state, "visitor", None)
    page = TEMPLATES.get_template(f"{template}.html")
    html = page.render(request=request, visitor=visitor, **values)
    return HTMLResponse(html.encode(errors="backslashreplace"), status)
