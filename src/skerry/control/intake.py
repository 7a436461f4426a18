"""Records submits. Those that arrive while one is being written share the next transaction."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sized
from concurrent.futures import Future
from dataclasses import dataclass, field

import sqlalchemy as sa

from skerry.control.admission import Admission
from skerry.control.loop import Workers
from skerry.control.records import JobRecord
from skerry.control.schema import batches, jobs
from skerry.control.services import Services
from skerry.model.errors import SkerryError

Key = tuple[str, str]  # the tenant, and the client's key

_EARLIER = sa.select(
    batches.c.tenant, batches.c.key, batches.c.first_job, batches.c.last_job
).where(batches.c.key.in_(sa.bindparam("keys", expanding=True)))
_UNFINISHED = sa.select(sa.func.count()).where(
    jobs.c.tenant == sa.bindparam("owner"),
    jobs.c.is_settled == sa.false(),
    jobs.c.ended_at.is_(None),
)


@dataclass(eq=False)
class _Submit:
    admission: Admission
    key: Key
    files: Mapping[str, str]
    ids: Future[range] = field(default_factory=Future)


class Intake:
    def __init__(
        self, services: Services, live: Sized, take_on: Callable[[list[JobRecord]], None]
    ) -> None:
        """`take_on` runs on the loop, and adds the jobs to those that are `live`."""
        self._services, self._live, self._take_on = services, live, take_on
        self._waiting: deque[_Submit] = deque()
        self._on_their_way: deque[int] = deque()  # how many jobs each call of `take_on` will get
        self._writer = Workers("intake", 1)
        self._writing = threading.Lock()

    def record(self, admission: Admission, key: str, files: Mapping[str, str]) -> range:
        """The ids, once the jobs are committed. A repeat with the same key gets the same ids."""
        self._waiting.append(submit := _Submit(admission, (admission.jobs[0].tenant, key), files))
        self._writer.submit(self._write_waiting)
        return submit.ids.result()

    def catch_up(self) -> None:
        """What is posted to the loop after this finds every job that a listing has shown."""
        with self._writing:
            pass

    def _write_waiting(self) -> None:
        if group := [self._waiting.popleft() for _ in range(len(self._waiting))]:
            self._answer(group)

    def _answer(self, group: list[_Submit]) -> None:
        try:
            with self._writing:
                answers = self._write(group)
        except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
            if len(group) == 1:
                group[0].ids.set_exception(error)
            else:  # one submit's fault is not the others'
                for submit in group:
                    self._answer([submit])
            return
        for submit in group:
            if isinstance(answer := answers[submit.key], range):
                submit.ids.set_result(answer)
            else:
                submit.ids.set_exception(answer)

    def _write(self, group: list[_Submit]) -> Mapping[Key, range | Exception]:
        ledger, new = self._services.ledger, dict[Key, _Submit]()
        with self._services.database.write() as connection:
            earlier = connection.execute(_EARLIER, {"keys": [submit.key[1] for submit in group]})
            answers: dict[Key, range | Exception] = {
                (row.tenant, row.key): range(row.first_job, row.last_job + 1) for row in earlier
            }
            added: Counter[str] = Counter()
            for submit in group:
                if submit.key in answers or submit.key in new:
                    continue
                tenant, size = submit.key[0], len(submit.admission.jobs)
                if refusal := self._refusal(connection, tenant, added[tenant] + size):
                    answers[submit.key] = refusal
                else:
                    new[submit.key] = submit
                    added[tenant] += size
            if not new:
                return answers
            free = ledger.take_ids(connection, added.total())
            for key, submit in new.items():
                size = len(submit.admission.jobs)
                submit.admission.number(free[:size])
                answers[key], free = free[:size], free[size:]
            ledger.add(connection, [(s.admission.jobs, s.key[1], s.files) for s in new.values()])
            for submit in new.values():
                submit.admission.confine(connection)
        self._hand_over([job for submit in new.values() for job in submit.admission.jobs])
        return answers

    def _refusal(self, connection: sa.Connection, tenant: str, more: int) -> SkerryError | None:
        """The database is asked only when all tenants' jobs together are past the limit."""
        accounts = self._services.accounts
        limit = accounts.tenant(tenant).max_jobs
        if not accounts.is_team or sum(self._on_their_way.copy()) + len(self._live) + more <= limit:
            return None
        unfinished = connection.execute(_UNFINISHED, {"owner": tenant}).scalar_one()
        if unfinished + more <= limit:
            return None
        return SkerryError(
            f"the tenant {tenant} may have {limit:,} unfinished jobs, and this would make"
            f" {unfinished + more:,}; wait for some, or ask an admin for a higher --max-jobs"
        )

    def _hand_over(self, recorded: list[JobRecord]) -> None:
        def take_on() -> None:
            try:
                self._take_on(recorded)
            finally:
                self._on_their_way.popleft()

        self._on_their_way.append(len(recorded))
        self._services.loop.post(take_on)
