"""Jobs that are longer than their cluster's limit, or make way for others."""

import pytest

from tests.jobs.clusters import declared

# Counts to a number, slowly. Its forked worker inherits the handler, and must not be signalled.
COUNTER = """
    import os, pathlib, signal, sys, time

    file = pathlib.Path(os.environ["SKERRY_OUTPUT"], os.environ["SKERRY_NODE_RANK"])
    count, warned = int(file.read_text()) if file.exists() else 0, []
    signal.signal(signal.SIGUSR1, lambda *_: warned.append(print("warned")))
    if not os.fork():
        time.sleep(300)
    print("from", count)
    while count < int(sys.argv[1]) and not warned:
        time.sleep(0.1)
        count += 1
    time.sleep(0.3)
    file.write_text(str(count))
"""


@pytest.fixture
def short(skerry):
    skerry.add_clusters(declared("short", nodes=2, limits={"time": "8s"}))
    skerry.write("code/count.py", COUNTER)
    return skerry


@pytest.mark.parametrize(
    "more",
    [{}, {"num_nodes": 2, "setup": "A=1", "run": "python count.py 90 & wait"}],
    ids=["plain", "behind a shell"],
)
def test_it_is_warned_before_each_limit_and_goes_on(short, more):
    job = {"workdir": "code", "resume": {"before": "4s"}, "run": "python count.py 90"} | more
    short.run(job | {"time_limit": "5m"}, "--output", "out")
    status, log = short.status("1"), short.logs("1", rank=0)
    assert (short.folder / "out/0").read_text() == "90"
    assert status.attempts >= 2
    assert log.count("warned") == status.attempts - 1
    assert log.count("from 0") == 1


def test_a_script_may_take_the_signal_itself(short):
    run = """
        [ ! -e "$SKERRY_OUTPUT/saved" ] || exit 0
        trap 'touch "$SKERRY_OUTPUT/saved"; exit 1' USR2
        sleep 300 & wait
    """
    short.run({"resume": {"signal": "USR2", "before": "4s"}, "run": run})
    assert short.status("1").attempts == 2


def test_a_job_with_no_handler_may_use_its_time(short):
    done = short.run({"resume": {"before": "1h"}, "run": "sleep 5.5; echo finished"})
    assert done.stdout.endswith("finished\n")
    assert short.status("1").attempts == 1


def test_its_own_limit_is_for_all_segments(short):
    job = {"workdir": "code", "resume": {"before": "4s"}, "run": "python count.py 9000"}
    short.run(job | {"time_limit": "11s"}, "--output", "out", code=124)
    assert short.status("1").attempts == 2
    assert int((short.folder / "out/0").read_text()) > 0


def test_without_resume_a_long_job_is_not_sent_there(short):
    assert "8s" in short.run({"run": "true", "time_limit": "1m"}, code=2).stderr


def test_preemption_warns_and_a_cancel_does_not(skerry):
    skerry.add_clusters(declared("one"))
    skerry.write("code/count.py", COUNTER)
    whole = {"resources": {"accelerators": "A100:4"}}
    low = skerry.submit(
        whole | {"workdir": "code", "resume": {"before": "1m"}, "run": "python count.py 9000"}
    )
    skerry.await_log(low, "from 0")
    skerry.run(whole | {"priority": 1, "run": "true"})
    log = skerry.await_log(low, "warned\nfrom ")
    assert int(log.split()[-1]) > 0
    skerry("cancel", low)
    assert skerry.wait(low).state == "cancelled"
    assert skerry.logs(low).count("warned") == 1


def test_a_rank_may_finish_its_checkpoint_after_the_others_have_ended(skerry):
    skerry.add_clusters(declared("short", nodes=2, limits={"time": "16s"}))
    run = """
        [ "$SKERRY_ATTEMPT" = 1 ] || exec ls "$SKERRY_OUTPUT"
        trap '[ $SKERRY_NODE_RANK = 1 ] || { sleep 3 && touch "$SKERRY_OUTPUT/saved"; }; exit' USR1
        sleep 300 & wait
    """
    assert "saved" in skerry.run({"num_nodes": 2, "resume": {"before": "8s"}, "run": run}).stdout
