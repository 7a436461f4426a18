"""The log lines, which people's scripts parse."""

import re
from collections import Counter

from skerry.storage import Figures
from skerry.storage.profile.log import format_report

SETUP = """
    import logging, multiprocessing, sys
    from petrel_client.client import Client

    logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message)s")
    client = Client("petreloss.conf")
"""


def totals(text):
    return [int(total) for total in re.findall(r"^DFS.*?get \[total: (\d+)", text, re.MULTILINE)]


def test_petrels_exact_form():
    gets = Figures(2, 1, Counter(AccessDeniedError=1), bytes=2048, seconds=0.5)
    assert format_report(
        {"S3Client(c1, id: 1)": {"get": gets, "put": Figures()}, "DFS(h, id: 2)": {}}
    ) == [
        "S3Client(c1, id: 1): get [total: 4, hit: 2, miss: 1, error: 1, time: 0.5 s, "
        "time_avg: 0.125 s, hit ratio: 50.00%, bytes: 2.0KiB, speed: 4.0KiB/s], "
        "error_count: [AccessDeniedError: 1], put [total: 0, hit: 0, miss: 0, error: 0, "
        "time: 0.0 s, time_avg: 0.0 s, hit ratio: 0.00%, bytes: 0.0B, speed: 0.0B/s]",
        "DFS(h, id: 2): No IO operations",
        "IO Percentage: S3Client(c1, id: 1): 100.00%, DFS(h, id: 2): 0.00%",
    ]


def test_every_so_many_operations_and_at_exit(python, tmp_path):
    script = f"{SETUP}\n    [client.get(__file__) for _ in range(25)]"
    assert totals(python(script).stdout) == [25]
    (tmp_path / "petreloss.conf").write_text("[DEFAULT]\ncount_disp = 10\n")
    assert totals(python(script, count_disp=0).stdout) == [10, 10, 5]
    assert totals(python(script, count_disp=20).stdout) == [20, 5]
    assert python(f"{SETUP}\n    client.set_count_disp(0); client.get(__file__)").stdout == ""


def test_each_workers_call_is_logged_once(python):
    script = f"""{SETUP}
    def work(_):
        for _ in range(250):
            client.get(__file__)

    with multiprocessing.get_context("fork").Pool(4) as pool:
        pool.map(work, range(8))
    """
    logged = totals(python(script, count_disp=300).stdout)
    assert sum(logged) == 2000
    assert len(logged) >= 3


def test_a_worker_that_is_terminated_as_it_leaves_still_logs_its_calls(python, tmp_path):
    script = f"""{SETUP}
    import os, signal

    def work():
        client.get(__file__)
        terminate = lambda record: os.kill(os.getpid(), signal.SIGTERM) or True
        logging.root.handlers[0].addFilter(terminate)

    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    assert worker.exitcode == -signal.SIGTERM
    """
    assert totals(python(script, SKERRY_PROFILE_DIR=tmp_path).stdout) == [1]


def test_a_log_file_with_the_memory_trace(python, tmp_path):
    (tmp_path / "petreloss.conf").write_text(
        "[default]\nlog_file_path = logs\nenable_mem_trace = on"
    )
    assert python(f"{SETUP}\n    client.get(__file__)", SLURM_PROCID=7).stdout == ""
    text = (tmp_path / "logs" / "slurm_procid_7.log").read_text()
    assert "get [total: 1, hit: 1," in text
    assert re.search(r"Memory trace: \n.*:\d+: size=", text)


def test_ones_own_client(python):
    script = f"""{SETUP}
    import contextlib
    from petrel_client.common.exception import NoSuchKeyError
    from petrel_client.common.io_profile import ClientStat, Profiler, profile

    class Mine:
        client_stat = ClientStat(1, "Mine(x, id: 1)")

        @profile("get")
        def get(self, result):
            if isinstance(result, Exception):
                raise result
            return result

    Profiler.set_count_disp(4)
    Profiler.set_count_disp(-1)
    for result in (b"12345", (b"123", None), NoSuchKeyError(), KeyError()):
        with contextlib.suppress(NoSuchKeyError, KeyError):
            assert Mine().get(result=result) is result
    """
    complaint, line, shares = python(script).stdout.splitlines()
    assert "not -1" in complaint
    assert line.startswith("Mine(x, id: 1): get [total: 4, hit: 2, miss: 1, error: 1, time: ")
    assert re.search(r"bytes: 8.0B, speed: .*/s\], error_count: \[KeyError: 1\]$", line)
    assert shares == "IO Percentage: Mine(x, id: 1): 100.00%"
