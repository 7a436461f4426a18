"""One cluster's engine, and the threads that talk to it. A slow cluster delays no other."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from skerry.control.loop import Workers, described
from skerry.control.watcher import Watcher
from skerry.engines.engine import Survey
from skerry.engines.registry import engine_for
from skerry.model.cluster import Cluster
from skerry.model.errors import NeedsLoginError
from skerry.model.room import Node, Room, Slot
from skerry.scheduler import ClusterView
from skerry.sites.site import Site

STALE_AFTER = 30.0  # seconds until a survey's free room no longer counts
FRESH_ENOUGH = 1.0  # seconds: how old a survey may be when a person waits for the answer
ANSWER_PATIENCE = 1.5  # how long a decision waits for a survey that is under way


class Driver:
    def __init__(
        self,
        given: Cluster,
        default_root: str | None,
        last_survey: Survey | None,
        on_change: Callable[["Driver"], None],
    ) -> None:
        self.given = given
        self.cluster = cluster = given.model_copy(update={"root": given.root or default_root})
        self.name = cluster.name
        self.is_draining = False
        self.is_shared = False  # on a team's server, where its entry says whom it serves
        self.survey = last_survey
        self.seen_at = 0.0
        self.asked_at = 0.0
        self.problem = ""  # why the last survey failed
        self.needs_login = False
        self.away: dict[Site, tuple[float, str]] = {}  # since when, and why
        self.engine = engine_for(cluster, self._wake)
        self.watcher = Watcher(self.engine, self._on_contact)
        self.actions = Workers(f"{self.name} actions", 4)
        self.collections = Workers(f"{self.name} collections", 4)
        # Two, so that a relay always finds a free stream at the site that it reads from.
        self.transfers = Workers(f"{self.name} transfers", 2)
        self.errands = Workers(f"{self.name} errands", 8)  # long waits that move no bytes
        self._surveyor = Workers(f"{self.name} survey", 1)
        self._on_change = on_change
        self._answered = threading.Event()
        self._answered.set()

    @property
    def is_static(self) -> bool:
        return bool(self.seen_at and self.survey and self.survey.is_static and not self.problem)

    @property
    def max_time(self) -> float | None:
        return self.cluster.limits.time or (self.survey.max_time if self.survey else None)

    def ask(self, max_age: float) -> None:
        """Start a survey, unless one is under way or the last one still holds."""
        is_recent = time.time() - self.asked_at < max_age or (max_age and self.is_static)
        if not is_recent and self._answered.is_set():
            self._answered.clear()
            self.asked_at = time.time()
            self._surveyor.submit(self._take_survey)

    def doubt(self) -> None:
        """A call failed, so its room does not count until it has been seen again."""
        self.seen_at = 0
        self.ask(max_age=0)

    def present_sites(self) -> Sequence[Site]:
        absent = self.survey.absent if self.survey else ()
        away = {self.engine.site_of(Slot(node)) for node in absent}
        return [site for site in self.engine.sites if site not in away] or self.engine.sites

    def await_answer(self, patience: float = ANSWER_PATIENCE) -> None:
        self._answered.wait(self.asked_at + patience - time.time())

    def answer_due_in(self, now: float) -> float:
        """Above zero while a cluster that was well is about to say how much room it has."""
        if self._answered.is_set() or self.problem or not self.is_stale(now):
            return 0
        return max(self.asked_at + ANSWER_PATIENCE - now, 0)

    def is_stale(self, now: float) -> bool:
        return not self.is_static and now - self.seen_at > STALE_AFTER

    def health(self) -> tuple[str, str]:
        """A word for its state, and the cause."""
        if self.needs_login:
            return "needs-login", self.problem
        if self.problem:
            return "unreachable", self.problem
        if self.is_draining:
            return "draining", "it takes no new jobs"
        return ("ready", "") if self.seen_at else ("unknown", "it has not answered yet")

    def view(self, now: float) -> ClusterView:
        state, cause = self.health()
        unavailable = "" if state == "ready" else f"{state}: {cause}"
        if not unavailable and self.is_stale(now):
            unavailable = "it has not said lately how much room it has"
        survey, limits = self.survey, self.cluster.limits
        view = ClusterView(
            self.name,
            survey.nodes if survey else None,
            self.seen_at,
            unavailable,
            has_queue=self.engine.has_queue,
            labels=self.cluster.labels,
            price=self.cluster.price,
            max_time=self.max_time,
            max_queued=limits.queued or (survey.max_queued if survey else None),
            runs_images=bool(survey.image_runtime) if survey else True,
            needs_image=self.cluster.type == "kubernetes" and not self.cluster.default_image,
        )
        if not self.is_shared:
            return view
        tenants, users = frozenset(self.given.tenants), frozenset(self.given.users)
        takes_secrets = self.given.allow_secrets or len(users) == 1
        return replace(view, tenants=tenants, users=users or None, takes_secrets=takes_secrets)

    def site(self, name: str) -> Site | None:
        return next((site for site in self.engine.sites if site.name == name), None)

    def close(self) -> None:
        self.watcher.close()
        for workers in (self.actions, self.collections, self.transfers, self.errands):
            workers.close()
        self._surveyor.submit(self.engine.close)
        self._surveyor.close()

    def _take_survey(self) -> None:
        began_at = time.time()
        try:
            survey = self.engine.survey()
        except Exception as error:  # noqa: BLE001 - whatever failed, its room is unknown
            self.problem, self.needs_login = described(error), isinstance(error, NeedsLoginError)
        else:
            self.survey = replace(survey, nodes=self._with_absent_nodes(survey))
            self.seen_at, self.problem, self.needs_login = began_at, "", False
        self._on_change(self)
        self._answered.set()

    def _with_absent_nodes(self, survey: Survey) -> tuple[Node, ...]:
        """A host that is away keeps its last known size, so that jobs wait for it."""
        known = {node.name: node for node in self.survey.nodes} if self.survey else {}
        absent = [Node(name, known[name].total, Room()) for name in survey.absent if name in known]
        return (*survey.nodes, *absent)

    def _wake(self, poll: bool) -> None:
        self.watcher.wake(poll)

    def _on_contact(self, site: Site, error: Exception | None) -> None:
        if error is None:
            self.away.pop(site, None)
        elif site not in self.away:
            self.away[site] = time.time(), described(error)
            self.doubt()  # or a job that gives up on it could be sent straight back
        else:
            return
        self.ask(max_age=0)
        self._on_change(self)
