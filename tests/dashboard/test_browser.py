"""The dashboard in Chromium, on real jobs."""

import re
import tarfile

from playwright.sync_api import expect

from tests.dashboard.visitor import link_for
from tests.driver import until

HOSTILE = "<img src=x onerror=\"document.title='run'\">'</title>\x1b[31m\u202e"
AS_TEXT = "<img src=x onerror=\"document.title='run'\">'</title>\\x1b[31m\\u202e"


def after(file):
    return f"until [ -e {file} ]; do sleep 0.05; done"


def gpus(name="east", nodes=1, **more):
    declared = [{"name": f"n{i}", "cpus": 8, "accelerators": "A100:4"} for i in range(nodes)]
    return {"name": name, "type": "local", "nodes": declared} | more


def tab_to(page, target):
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            assert target.evaluate("element => getComputedStyle(element).outlineStyle") != "none"
            return
    raise AssertionError(f"Tab never reaches {target}")


def test_from_sign_in_through_live_log_and_cancel_to_download(skerry, open_page, tmp_path):
    page = open_page()
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    script = f"""
        mkdir $SKERRY_OUTPUT/final; echo weights > $SKERRY_OUTPUT/final/model.bin
        echo first; {after(tmp_path / "go")}; echo second; sleep 300
    """
    job = skerry.submit({"name": "train", "run": script})

    page.get_by_role("link", name=f"{job} train").click()
    log = page.get_by_role("log")
    expect(log).to_have_text("first")
    (tmp_path / "go").touch()
    expect(log.locator("div")).to_have_text(["first", "second"])

    page.get_by_role("button", name="Cancel", exact=True).click()
    page.get_by_role("button", name="Keep it").click()
    assert skerry.status(job).state == "running"
    page.get_by_role("button", name="Cancel", exact=True).click()
    page.get_by_role("button", name="Cancel the job").click()
    expect(page.locator("#state")).to_have_text("cancelled")
    assert skerry.status(job).state == "cancelled"

    def downloaded(name):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        return download.value

    assert downloaded("Download the log").path().read_text().startswith("first\nsecond\n")
    with tarfile.open(downloaded("Download output").path()) as archive:
        assert archive.extractfile("final/model.bin").read() == b"weights\n"
    page.get_by_role("link", name="Output", exact=True).click()
    page.get_by_role("link", name="final/").click()
    file = downloaded("model.bin")
    assert (file.suggested_filename, file.path().read_text()) == ("model.bin", "weights\n")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in to Skerry")).to_be_visible()
    page.complaints.clear()  # a request that was under way may have been refused
    page.goto(f"/jobs/{job}")
    expect(page).to_have_url(re.compile("/sign-in"))


def test_html_and_escapes_are_shown_as_text(skerry, open_page):
    skerry.add_clusters(gpus(labels={"note": HOSTILE}))
    script = 'echo "$TEXT"; touch "$SKERRY_OUTPUT/${TEXT//\\//}"; sleep 300'
    common = {"name": HOSTILE, "resources": {"accelerators": "A100:4"}, "run": script}
    job = skerry.submit(
        common | {"placement": {"labels": {"note": HOSTILE}}, "sweep": {"TEXT": [HOSTILE]}}
    )
    waiting = skerry.submit({"run": "true", "after": [job]})
    skerry.await_log(job, "<img")
    page = open_page()

    def check(path, where, text=AS_TEXT):
        page.goto(path)
        expect(page.locator(where).first).to_contain_text(text)
        assert page.locator("main img, main script").count() == 0
        assert not re.search("[\x1b\u202e]", page.content()) and page.title() != "run"

    check("/", "#active-1")
    check("/", ".devices.job")
    check("/clusters/east", ".tags")
    check("/jobs", "#job-1")
    check(f"/jobs/{waiting}", "#set")
    for where in ("h1", "#facts", "[role=log]"):
        check(f"/jobs/{job}", where)
    assert AS_TEXT in page.title()
    page.get_by_role("searchbox").fill("<img")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log").get_by_role("button")).to_have_text(AS_TEXT)
    check(f"/jobs/{job}?tab=file", ".source", "<img src=x")
    skerry("cancel", job)
    skerry.wait(job)
    check(f"/jobs/{job}?tab=output", ".files", AS_TEXT.replace("/", ""))


def test_it_works_by_keyboard_and_keeps_focus_while_it_changes(skerry, open_page):
    job = skerry.submit({"name": "wanted", "run": "seq 100; sleep 300"}, "--hold")
    skerry.submit({"name": "other", "run": "true"})
    page = open_page()

    def press(role, name):
        expect(target := page.get_by_role(role, name=name, exact=True).first).to_be_visible()
        tab_to(page, target)
        page.keyboard.press("Enter")

    press("link", "Jobs")
    page.wait_for_url("**/jobs")
    page.keyboard.press("/")
    page.keyboard.type("WANT")
    expect(page.locator("tbody tr")).to_have_count(1)
    tab_to(page, row := page.get_by_role("link", name="wanted"))
    skerry.submit({"name": "wanted-too", "run": "true"})
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(row.last).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("WANT")
    page.keyboard.press("Enter")

    press("button", "Release")
    expect(page.get_by_role("log")).to_contain_text("100")
    page.keyboard.press("/")
    page.keyboard.type("77\n")
    press("button", "77")
    expect(page.locator(".marked")).to_have_text("77")
    press("button", "Cancel")
    press("button", "Cancel the job")
    press("button", "Retry")
    until(lambda: skerry.status(job).attempts == 2)
    press("link", "History")
    expect(page.get_by_text("queued again by request")).to_be_visible()


def test_a_long_log_opens_at_its_end_and_can_be_read_and_searched_anywhere(skerry, open_page):
    job = skerry.submit({"run": "seq -f 'line %.0f.' 500000"})
    skerry.wait(job)
    page = open_page(f"/jobs/{job}")
    log = page.get_by_role("log")
    expect(log.get_by_text("line 500000.")).to_be_in_viewport()

    def numbers():
        shown = [int(number) for number in re.findall(r"\d+", log.inner_text())]
        assert shown == list(range(shown[0], shown[-1] + 1)) and len(shown) <= 4000
        return shown

    until(lambda: log.evaluate("log => log.scrollTop = 0") or numbers()[0] < 494000)
    until(lambda: log.evaluate("log => void (log.scrollTop = 1e9)") or numbers()[-1] == 500000)
    page.get_by_role("button", name="Start").click()
    expect(log.get_by_text("line 1.", exact=True)).to_be_in_viewport()

    page.get_by_role("searchbox").fill("12345.")
    page.keyboard.press("Enter")
    expect(page.locator("[data-status]")).to_have_text("5 matching lines")
    log.get_by_role("button", name="line 212345.").click()
    expect(log.get_by_text("line 212344.")).to_be_in_viewport()
    expect(page.locator(".marked")).to_be_in_viewport()
    assert 212345 in numbers()


def test_each_rank_and_attempt_has_its_log_and_a_progress_bar_one_line(skerry, open_page, tmp_path):
    skerry.add_clusters(gpus(nodes=2))
    script = f"""
        echo "rank $SKERRY_NODE_RANK, attempt $SKERRY_ATTEMPT"
        [ $SKERRY_ATTEMPT$SKERRY_NODE_RANK = 10 ] && exit 3
        printf '10%%\\r20%%'; {after(tmp_path / "go")}; printf '\\r100%%\\ndone\\n'; sleep 300
    """
    job = skerry.submit({"num_nodes": 2, "retries": 1, "run": script})
    page = open_page(f"/jobs/{job}")
    lines = page.get_by_role("log").locator("div")
    expect(lines).to_have_text(["rank 0, attempt 2", "20%"])
    (tmp_path / "go").touch()
    expect(lines).to_have_text(["rank 0, attempt 2", "100%", "done"])
    page.get_by_role("link", name="Attempt 1").click()
    expect(lines).to_have_text(["rank 0, attempt 1"])
    page.get_by_role("link", name="Attempt 2").click()
    expect(lines.first).to_have_text("rank 0, attempt 2")
    page.get_by_role("link", name="Rank 1").click()
    expect(lines.first).to_have_text("rank 1, attempt 2")
    expect(page.locator(".timeline li")).to_contain_text(["exit 3", "running"])


def test_a_flood_is_followed_and_scrolling_up_pauses_it(skerry, open_page, tmp_path):
    script = f"""
        seq 200; {after(tmp_path / "a")}; seq 201 300000
        {after(tmp_path / "b")}; echo last; sleep 300
    """
    page = open_page(f"/jobs/{skerry.submit({'run': script})}")
    log = page.get_by_role("log")
    expect(log.get_by_text("200")).to_be_in_viewport()
    (tmp_path / "a").touch()
    expect(log.get_by_text("300000")).to_be_in_viewport()
    log.evaluate("log => log.scrollTop -= 200")
    expect(page.locator("[data-status]")).to_contain_text("Paused")
    (tmp_path / "b").touch()
    expect(log.get_by_text("last")).to_be_attached()
    expect(log.get_by_text("last")).not_to_be_in_viewport()
    page.get_by_role("button", name="End").click()
    expect(log.get_by_text("last")).to_be_in_viewport()


def test_every_page_fits_a_phone_and_names_its_states_in_words(skerry, open_page):
    skerry.add_clusters(gpus(nodes=3), gpus("a-cluster-with-rather-a-long-name", nodes=40))
    name = "x" * 200
    skerry.submit(
        {"name": name, "num_nodes": 40, "resources": {"accelerators": "A100:4"}, "run": "true"},
        "--hold",
    )
    skerry.submit({"name": name, "sweep": {"LR": [name, "2"]}, "run": f"echo {name}; exit 1"})
    skerry.wait("2")
    skerry.client.data.add("x" * 60, skerry.write(name))
    skerry.client.data.stage("x" * 60, "east")
    page = open_page(viewport={"width": 360, "height": 700}, color_scheme="dark")
    tabs = [f"/jobs/2?tab={tab}" for tab in ("log", "output", "profile", "history", "file")]
    for path in ("/", "/clusters/east", "/jobs", "/jobs/1", "/data", *tabs):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        states = page.locator(".state").all_inner_texts()
        assert states and all(re.search("[a-z]{3}", state) for state in states), path


def test_a_page_says_when_its_server_has_gone_and_why_a_retry_cannot_be(skerry, open_page):
    job = skerry.submit({"secrets": ["KEY"], "run": "exit 1"}, env={"KEY": "hidden-value"})
    page = open_page(f"/jobs/{job}")
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("alert")).to_contain_text("set KEY in a terminal")
    port = page.evaluate("location.port")
    skerry("server", "stop")
    expect(page.get_by_role("alert")).to_contain_text("This page is out of date")
    link_for(skerry, "--port", port)
    expect(page.get_by_role("heading", name="Sign in to Skerry")).to_be_visible()
    assert all("Failed to load resource" in complaint for complaint in page.complaints)
    page.complaints.clear()


def test_a_team_signs_in_with_a_token(team, open_page):
    viewer = team.add_user("watcher", role="viewer")
    job = team.submit({"run": "echo hello; sleep 300"})
    page = open_page("/sign-in", team)
    page.context.clear_cookies()
    page.goto(f"/jobs/{job}")
    page.complaints.clear()  # of the page that lost its cookie
    page.get_by_label("Or paste a token").fill(viewer.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_have_text("hello")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
