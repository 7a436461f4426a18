"""The route that `skerry dashboard` calls."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from skerry.server.context import Asked
from skerry.server.replies import Json

router = APIRouter(prefix="/v1")


class Wanted(BaseModel):
    job: str | None = None
    port: Annotated[int, Field(ge=0, le=65535)] = 0  # for a personal server; 0 is any


@router.post("/dashboard")
def link(call: Asked, request: Request, wanted: Wanted) -> Json:
    """A link that signs one browser in. With no `origin`, it is that of this API."""
    from skerry.server.dashboard.loopback import listen
    from skerry.server.dashboard.sign_ins import Credentials, SignIns

    page = {"next": f"/jobs/{call.job(wanted.job).id}"} if wanted.job else {}
    if call.services.accounts.is_team:
        token = request.headers["authorization"].split()[-1]
        origin = call.services.settings.url
        credentials = Credentials(token, request.headers.get("skerry-tenant", ""))
    else:
        origin, credentials = f"http://127.0.0.1:{listen(call.context, wanted.port)}", Credentials()
    query = urlencode({"code": SignIns(call.services).invite(credentials), **page}, safe="/")
    return Json({"origin": origin, "path": f"/sign-in?{query}"})
