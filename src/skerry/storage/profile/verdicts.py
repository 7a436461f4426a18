"""What a profile means. A rule speaks only with enough calls, and enough time at stake."""

from collections import Counter
from collections.abc import Iterator
from math import ceil
from statistics import median

from skerry.storage.profile.figures import READS, Figures, format_duration, format_size
from skerry.storage.profile.summary import Summary

ENOUGH_CALLS = 100
SMALL_READ = 256 << 10
MATERIAL_SHARE = 0.1  # of the running time
LONG_PHASE = 60.0


def verdicts(summary: Summary) -> list[str]:
    rules = (_small_reads, _straggler, _long_tail, _cache_use, _checks, _misses, _errors)
    found = [verdict for rule in rules for verdict in rule(summary)]
    return [*(found or _all_clear(summary)), *_before_running(summary)]


def _matters(summary: Summary, figures: Figures) -> bool:
    return figures.total >= ENOUGH_CALLS and summary.share_of_run(figures) >= MATERIAL_SHARE


def _small_reads(summary: Summary) -> Iterator[str]:
    gets = summary.of("s3", "get")
    ranks = {line.rank for line in summary.lines if line.backend.startswith("s3")}
    already_parallel = gets.callers >= 16 * len(ranks)
    if gets.hits >= ENOUGH_CALLS and _matters(summary, gets) and not already_parallel:
        size = gets.bytes / gets.hits
        if size <= SMALL_READ:
            yield (
                f"{format_size(size).replace('.0 ', ' ')} reads, one at a time: use get_many. "
                f"They take {summary.share_of_run(gets):.0%} of each reader's time."
            )


def _straggler(summary: Summary) -> Iterator[str]:
    """Reads alone are compared: it is normal for one rank to write the checkpoints."""
    waits = summary.waits_in(READS)
    if len(waits) < 2 or not (running := summary.seconds["running"]):
        return
    slowest = max(waits, key=waits.__getitem__)
    usual = median(wait for rank, wait in waits.items() if rank != slowest)
    if waits[slowest] >= 2 * usual and waits[slowest] - usual >= max(MATERIAL_SHARE * running, 1):
        yield (
            f"{str(slowest).capitalize()} waited {format_duration(waits[slowest])} for reads and "
            f"the others {format_duration(usual)}: check its network and its share of the data."
        )


def _long_tail(summary: Summary) -> Iterator[str]:
    gets = summary.of("s3", "get")
    usual, worst = gets.quantile(0.5), gets.quantile(0.99)
    if usual and worst and _matters(summary, gets) and worst >= max(20 * usual, 0.1):
        yield (
            f"One read in 100 takes over {format_duration(worst)}, and the median "
            f"{format_duration(usual)}: use prefetch, so that a slow one does not hold up a batch."
        )


def _cache_use(summary: Summary) -> Iterator[str]:
    cache, confirmed = summary.of("cache", *READS), summary.of("s3", "confirm")
    if confirmed.hits > cache.hits / 2 and _matters(summary, cache):
        yield (
            "S3 was asked to confirm most cache hits: if the data does not change during the job, "
            "raise the cache's max_age."
        )
    if (
        cache.misses > 4 * cache.hits
        and cache.misses
        and _matters(summary, summary.of("s3", *READS))
    ):
        yield (
            f"The cache served {cache.hits / cache.total:.0%} of reads: after the first epoch, "
            "that means it is too small for the data."
        )


def _checks(summary: Summary) -> Iterator[str]:
    if _matters(summary, checks := summary.of("s3", "stat")):
        yield (
            f"{checks.total:,} checks of whether objects exist take "
            f"{summary.share_of_run(checks):.0%} of the time: list the folder once, or just get."
        )


def _misses(summary: Summary) -> Iterator[str]:
    reads = sum((summary.of(kind, *READS) for kind in ("s3", "local", "input")), Figures())
    total = reads.hits + reads.misses + summary.of("cache", *READS).hits
    if reads.misses >= max(total / 100, 10):
        yield f"{reads.misses:,} of {total:,} reads found nothing there: check the list of files."


def _errors(summary: Summary) -> Iterator[str]:
    errors: Counter[str] = sum((figures.errors for figures in summary.totals.values()), Counter())
    calls = sum(figures.total for figures in summary.totals.values())
    if denied := errors["AccessDeniedError"]:
        yield f"Access was denied {denied:,} times: check the credentials and the bucket's policy."
    if (failed := errors["TransientError"] + errors["NetworkError"]) >= max(calls / 100, 10):
        yield (
            f"{failed:,} of {calls:,} requests met a busy server or a broken connection: "
            "read fewer objects at once, or turn the cache on."
        )


def _all_clear(summary: Summary) -> Iterator[str]:
    running, wait = summary.seconds["running"], max(summary.waits.values(), default=None)
    if wait is not None and running and wait < running * MATERIAL_SHARE / 2:
        share = max(ceil(100 * wait / running), 1)
        yield f"The storage client is not the bottleneck: no rank waited over {share}% of the run."


def _before_running(summary: Summary) -> Iterator[str]:
    queued, staging, running = (summary.seconds[name] for name in ("queued", "staging", "running"))
    if running and staging > max(running, LONG_PHASE):
        yield "Staging took longer than running: `skerry data stage` can do it ahead of time."
    if running and queued > max(running, LONG_PHASE):
        yield "The queue took longer than running: `skerry explain` says what the job waited for."
