"""Routes by which a terminal joins a running job."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field
from starlette.responses import StreamingResponse

from skerry.model.fields import Text
from skerry.server import tunnels
from skerry.server.context import Asked, Call
from skerry.server.members import positions
from skerry.server.replies import Json

router = APIRouter(prefix="/v1")


class Beside(BaseModel):
    command: Annotated[list[str], Field(min_length=1)]
    replica: Annotated[int, Field(ge=0)] = 0
    role: str | None = None
    rank: int = 0
    tty: bool = False
    term: Annotated[Text, Field(max_length=100)] = ""

    def rank_in(self, call: Call, job: str) -> tuple[int, int, int]:
        row = call.job(job)
        position, *_ = positions(row, self.replica, self.role) or [0]
        return row.id, position, self.rank


@router.post("/jobs/{job}/beside")
def beside(call: Asked, job: str, asked: Beside) -> Json:
    """A command for the server's own machine, which has its ssh connections."""
    where = asked.rank_in(call, job)
    return Json({"command": call.control.running.beside(*where, asked.command, asked.tty)})


@router.post("/jobs/{job}/terminal")
def terminal(call: Asked, job: str, asked: Beside) -> StreamingResponse:
    """A tunnel to that command, which the server runs. `model/terminal.py` has its messages."""
    where, running = asked.rank_in(call, job), call.control.running
    call.note(f"rank {asked.rank}")
    return tunnels.to(lambda: running.terminal(*where, asked.command, asked.tty, asked.term), call)
