"""Every number that the scheduler's choices depend on. Times are in seconds."""

from dataclasses import dataclass
from typing import Literal

HOUR = 3600.0
DAY = 24 * HOUR


@dataclass(frozen=True, slots=True)
class Policy:
    # The order of the queue. With None, `soonest` is fair and the other strategies are fifo.
    order: Literal["fair", "fifo"] | None = None
    fifo_size: float = HOUR  # in accelerator-seconds: what all jobs count as in fifo order
    head_start: float = HOUR  # a new job counts as having waited its run time, up to this
    base_share: float = 0.05  # added to a tenant's share, so that an idle one's is not zero
    share_half_life: float = DAY

    # Ageing. Size and share stop counting soon after a job has waited for the queue's patience.
    deep_backlog: float = 3 * DAY  # the work in the queue at which patience is as long as that work
    least_patience: float = 3 * HOUR
    most_patience: float = 7 * DAY  # at twice this age, only age counts

    # Files.
    charge_per_gb: float = 30.0  # the wait, times its accelerators, that moving 1 GB has to save
    doubt: float = 4.0  # how many times over a wait counts, where files would be sent to wait too
    link_speed: float = 100e6  # bytes a second, until a transfer has been seen
    brief_promise: float = 5.0  # `soonest` keeps room for files that are this near
    long_promise: float = 900.0  # the other strategies choose by free room, so they keep it

    # Backfill.
    run_time: float = 600.0  # the guess for a job when nothing at all is known
    backfill_margin: float = 2.0  # a job passes a reservation if it could run this many times over
    max_misses: int = 6  # a reservation that came due this often lets nothing pass
    lookahead: int = 200  # how many jobs of one lane may decline room before the lane is left

    # Engines with queues.
    engine_wait: float = 600.0  # the guess for an engine's queue, until one has been seen
    engine_patience: float = 60.0  # how long an engine that has room may take to start a job
    max_standing: int = 500  # our pending jobs in an engine that states no limit
    standing_handicap: float = 600.0  # jobs in no engine's queue get free room first

    seat_patience: float = 60.0  # how long a service's instance keeps room that it cannot use
    headroom_factor: float = 1.5
