"""What the pages say."""

import re
import shutil
import sys
from contextlib import closing
from http.client import HTTPConnection

from skerry import Job
from tests.dashboard.visitor import Visitor
from tests.driver import until


def cluster(name, accelerators, nodes=1, **more):
    declared = [
        {"name": f"{name}{n}", "cpus": 8, "accelerators": accelerators, **more}
        for n in range(nodes)
    ]
    return {"name": name, "type": "local", "nodes": declared}


def wanting(accelerators, **more):
    return {"resources": {"accelerators": accelerators}, "run": "sleep 300"} | more


def test_the_overview_shows_what_runs_where_and_why_the_rest_waits(skerry, visitor):
    skerry.add_clusters(cluster("east", "A100:4", 2), cluster("west", "H100:8", 20))
    running = skerry.submit(wanting("A100:3", name="first", num_nodes=2))
    skerry.await_state(running, "running")
    waiting = skerry.submit(wanting("A100:2", name="second"))
    skerry("clusters", "drain", "west")

    page = visitor.get("/")
    assert "Running 1 Waiting 1 Accelerators in use 6 of 168 Clusters ready 1 of 2" in page.words
    assert "A100 6 of 8" in page.words and "draining it takes no new jobs" in page.words
    assert "default 1 1 6" in page.words and "20 nodes" in page.words
    assert len(re.findall(f'title="A100 0.2: job {running}, first"', page.body.decode())) == 2
    assert "west19 0/8" in visitor.get("/clusters/west").words
    reason = skerry.json("explain", waiting)["reason"]
    assert reason and reason in page.words and reason in visitor.get("/jobs").words
    assert re.search(r"west never has H100 only", visitor.get(f"/jobs/{waiting}").words)
    reason = skerry.json("explain", running)["reason"]
    assert f"Why east {reason}" in visitor.get(f"/jobs/{running}").words


def test_a_cluster_that_is_away_says_why(skerry, visitor):
    broken = cluster("east", "A100:4") | {"root": str(skerry.write("a-file") / "root")}
    skerry("clusters", "add", skerry.job_file(broken, "broken.yaml"), code=None)
    (east,) = (one for one in skerry.json("clusters") if one["name"] == "east")
    assert east["state"] == "unreachable"
    assert f"unreachable {east['reason']}" in visitor.get("/").words


def test_the_use_of_a_cluster_that_has_gone_is_unknown(skerry, visitor):
    site = skerry.folder / "site"
    skerry.add_clusters(cluster("east", "A100:4") | {"root": str(site / "root")})
    assert "Accelerators in use 0 of 4" in visitor.get("/").words
    shutil.rmtree(site)
    site.touch()
    assert skerry.client.clusters.refresh("east")["state"] == "unreachable"
    assert "Accelerators in use ? of 4" in visitor.get("/").words
    skerry.add_clusters(cluster("west", "H100:8"))
    assert "Accelerators in use 0 of 12, with 4 unknown" in visitor.get("/").words


def test_jobs_are_filtered_searched_and_paged(skerry, visitor):
    skerry.add_clusters(cluster("east", []))
    failed = skerry.submit({"name": "50%_Done", "run": "false"})
    skerry.wait(failed)
    skerry("clusters", "drain", "east")
    skerry.client.submit_many([Job(name=f"sweep {n % 2}", run="true") for n in range(120)])

    assert visitor.listed("?state=failed") == visitor.listed("?cluster=east") == [failed]
    assert visitor.listed("?q=%25_done") == visitor.listed("?q=_") == [failed]
    assert visitor.listed("?q=77") == ["77"] and visitor.listed("?q=1+SWEEP")[:2] == ["121", "119"]
    assert "No jobs match" in visitor.get("/jobs?state=active").words

    def turn(query, way):
        link = re.search(
            f'rel="{way}" href="/jobs(.*?)"', visitor.get(f"/jobs{query}").body.decode()
        )
        return link and link[1].replace("&amp;", "&")

    pages = ["?state=waiting"]
    while older := turn(pages[-1], "next"):
        pages.append(older)
    assert [one for page in pages for one in visitor.listed(page)] == [*map(str, range(121, 1, -1))]
    assert [turn(page, "prev") for page in pages] == [None, *pages[:2]]


def test_bad_addresses_get_a_page_that_names_the_cause(skerry, visitor):
    skerry.wait(skerry.submit({"run": "true"}))
    for path, status, cause in (
        ("/nowhere", 404, "no such page"),
        ("/jobs/9", 404, "no job '9'"),
        ("/jobs/1?replica=3", 404, "no replica 3"),
        ("/jobs/1?member=x", 404, "no instance 'x'"),
        ("/jobs/1?tab=x", 422, "no tab 'x'"),
        ("/jobs/1/log?rank=4", 404, "no log of rank 4"),
        ("/jobs/1/file?path=../x", 404, "no output file"),
        ("/jobs/1/rank-tables/x", 409, "not running"),
        ("/jobs?state=x", 422, "no state 'x'"),
        ("/jobs?before=x", 422, "before"),
        ("/jobs?q=%00", 422, "q"),
        ("/?period=x", 422, "1h, 6h"),
        ("/clusters/x", 404, "no cluster 'x'"),
    ):
        reply = visitor.request("GET", path)
        assert reply.status == status and cause in reply.words, path
    assert "No jobs match" in visitor.get(f"/jobs?q={2**40}+%C2%B2+%FF").words


def test_a_set_shows_its_graph_and_a_sweep_its_replicas(skerry, visitor):
    skerry.submit("""
        {name: fetch, run: 'true'}
        ---
        {name: train, after: fetch, sweep: {CODE: [0, 7]}, run: 'echo code $CODE; exit $CODE'}
        ---
        {name: report, after: train, run: 'true'}
    """)
    skerry.wait("3")
    page = visitor.get("/jobs/2")
    assert page.body.count(b'class="arrow"') == 2
    assert "fetch: succeeded" in page.words and "report: cancelled, after job 2" in page.words
    assert "Replica 1 failed local CODE=7" in page.words and "Timeline of replica 1" in page.words
    assert "exit 0" in visitor.get("/jobs/2?replica=0").words
    assert visitor.get("/jobs/2/log?instance=1").json["lines"] == [[0, "code 7"]]
    assert "Its set" not in visitor.get(f"/jobs/{skerry.submit({'run': 'true'})}").words


def test_no_secret_is_shown_or_can_be_searched_for(skerry, visitor):
    job = {"secrets": ["KEY"], "run": "echo key $KEY; sleep 300"}
    skerry.await_log(skerry.submit(job, env={"KEY": "hunter2"}), "key")
    for path in ("/log", "/log/download", "/log/matches?q=key"):
        assert b"key *******" in visitor.get(f"/jobs/1{path}").body
    assert visitor.get("/jobs/1/log/matches?q=hunter").json["lines"] == []


def test_output_files_download_under_any_name_and_never_as_a_page(skerry, visitor):
    script = """
        cd $SKERRY_OUTPUT; mkdir 'a b&c'; echo '<b>' > 'a b&c/é#?.html'
        echo raw > "$(printf '\\377')"; : > empty; ln -s empty link
    """
    skerry.wait(skerry.submit({"run": script}))

    def links(path):
        table = (
            visitor.get(path).body.decode().partition('class="files"')[2].partition("</table")[0]
        )
        return [link.replace("&amp;", "&") for link in re.findall('<a href="(.*?)"', table)]

    folder, *files = links("/jobs/1?tab=output")
    replies = [visitor.get(link) for link in (*links(folder), *files)]
    assert sorted(reply.body for reply in replies) == [b"", b"<b>\n", b"raw\n"]
    assert all(reply.headers["content-disposition"].startswith("attachment") for reply in replies)


def test_an_output_that_stayed_at_its_cluster_says_so(skerry):
    skerry.client.home.create()
    (skerry.home / "server.yaml").write_text("collect_limit: 1KB")
    skerry.wait(skerry.submit({"run": "seq 50000 > $SKERRY_OUTPUT/numbers"}))
    visitor = Visitor.signed_in(skerry)
    assert "The only copy is at local" in visitor.get("/jobs/1?tab=output").words
    assert b"\n50000\n" in visitor.get("/jobs/1/output.tar").body


def test_the_profile_has_the_figures_of_the_command(skerry, visitor):
    script = skerry.write(
        "read.py",
        """
        from skerry.storage import Storage
        for _ in range(123):
            Storage().get(__file__)
        """,
    )
    skerry.wait(skerry.submit({"run": f"{sys.executable} {script}"}))
    (total,) = skerry.json("profile", "1")["totals"]
    page = visitor.get("/jobs/1?tab=profile")
    assert total["total"] == 123 and "local get 123 0 0" in page.words
    assert sum(map(int, re.findall(r"(\d+) calls? in", page.words))) == 123


def test_a_service_shows_its_instances_health_and_rank_tables(skerry, visitor):
    addresses = skerry.write(
        "hccn.conf", "".join(f"address_{n}=10.0.0.{n + 1}\n" for n in range(4))
    )
    skerry.add_clusters(cluster("npu", "Ascend910B:4", hccn_conf=str(addresses)))
    serve = (
        f"echo I am $SKERRY_ROLE; exec {sys.executable} -m http.server -b 127.0.0.1 $SKERRY_PORT"
    )
    roles = {
        "decode": {"instances": 2, "resources": {"accelerators": "npu:2"}, "health": "/"},
        "router": {"after": ["decode"], "entry": True, "health": "/"},
    }
    job = skerry.submit({"kind": "service", "run": serve, "roles": roles})
    until(lambda: {one["health"] for one in skerry.status(job).instances} == {"healthy"}, 90)

    status, words = skerry.status(job), visitor.get(f"/jobs/{job}?member=decode-1&tab=tables").words
    assert f"router-0 entry running healthy {status.address}" in words
    assert f"decode-1 running healthy {status.instances[1]['address']}" in words
    assert "rank_table.json valid HCCL 1.0, 1 server, 2 devices" in words
    assert "global_rank_table.json valid HCCL 1.0, 1 server, 4 devices" in words
    assert visitor.get(f"/jobs/{job}/rank-tables/rank_table.json").json["status"] == "completed"
    assert b"instance=2&amp;" in visitor.get(f"/jobs/{job}?member=router-0").body
    assert visitor.get(f"/jobs/{job}/log?instance=2").json["lines"][0] == [0, "I am router"]


def test_the_data_page_shows_copies_by_cluster(skerry, visitor):
    assert "No datasets yet" in visitor.get("/data").words
    skerry.add_clusters(*(cluster(name, []) for name in ("east", "north", "west")))
    skerry.client.data.add("corpus", skerry.write("corpus/a", "x" * 2048).parent)
    skerry.client.data.add("secret", skerry.write("secret/a", "x").parent, clusters=["west"])
    skerry.client.data.stage("corpus", "east", pin=True)
    job = {"inputs": {"a": "dataset:secret"}, "run": "true"}
    assert skerry.wait(skerry.submit(job)).state == "succeeded"

    words = visitor.get("/data").words
    assert re.search("corpus @1 .* 2 KiB 1 file ready pinned .* no copy . no copy secret", words)
    assert words.endswith("1 B 1 file not allowed not allowed ready used just now")
    assert "corpus" not in visitor.get("/data?q=SEC").words


def test_a_download_that_loses_its_live_log_says_so(skerry, visitor):
    root = skerry.folder / "site"
    skerry.add_clusters(cluster("east", "A100:1") | {"root": str(root)})
    job = skerry.submit({"run": "yes | head -c 64000000; sleep 300"})
    until(lambda: [log for log in root.glob("jobs/*/log.0") if log.stat().st_size == 64_000_000])
    skerry.await_state(job, "running")
    assert len(visitor.get(f"/jobs/{job}/log/download").body) == 64_000_000
    with closing(HTTPConnection(visitor.address, timeout=60)) as connection:
        connection.request("GET", f"/jobs/{job}/log/download", None, {"Cookie": visitor.cookie})
        reply = connection.getresponse()
        next(root.glob("jobs/*/log.0")).unlink()
        assert reply.read()[-60:].endswith(b"skerry: this download broke off here; try it again\n")


def test_a_running_job_offers_what_it_has_so_far(skerry, visitor):
    job = skerry.submit({"run": "echo step-7 >$SKERRY_OUTPUT/checkpoint; echo saved; sleep 300"})
    skerry.await_log(job, "saved")
    skerry.await_state(job, "running")
    page = visitor.get(f"/jobs/{job}?tab=output").body.decode()
    assert b"step-7" in visitor.get(re.search(r'href="([^"]+output.tar)"', page)[1]).body
