"""Decisions: events go in, a plan and its reasons come out. No I/O and no clock."""

from skerry.scheduler.policy import Policy
from skerry.scheduler.scheduler import Scheduler
from skerry.scheduler.values import (
    ClusterView,
    Decision,
    Demand,
    Explanation,
    Need,
    Preempt,
    Seat,
    Shape,
    Stage,
    Start,
    Transfer,
    Verdict,
    Withdraw,
    bundle,
)

__all__ = [
    "ClusterView",
    "Decision",
    "Demand",
    "Explanation",
    "Need",
    "Policy",
    "Preempt",
    "Scheduler",
    "Seat",
    "Shape",
    "Stage",
    "Start",
    "Transfer",
    "Verdict",
    "Withdraw",
    "bundle",
]
