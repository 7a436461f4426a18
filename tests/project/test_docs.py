"""The manual's files are valid, its `console` blocks print what they show, and its links work."""

import re
import subprocess
import sys

import pytest

from skerry.model.cluster import Cluster
from skerry.model.documents import parse_file
from skerry.model.job import Job
from tests.driver import PROJECT

PAGES = [PROJECT / "README.md", PROJECT / "lab/README.md", *sorted(PROJECT.glob("docs/*.md"))]
RUNNABLE = [page for page in PAGES if page.stem in ("first-steps", "daily-work")]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_job_and_cluster_files_are_valid():
    files = [(page, text) for page in PAGES for kind, text in blocks(page) if kind == "yaml"]
    files += [(file, file.read_text()) for file in PROJECT.glob("examples/*/*.yaml")]
    checked = 0
    for page, text in files:
        if re.search(r"^(run|roles):", text, re.MULTILINE) and page.stem != "skypilot":
            checked += len(parse_file(Job, text, page.name))
        elif re.search(r"\btype: (local|ssh|slurm|kubernetes)\b", text):
            checked += len(parse_file(Cluster, text, page.name))
    assert checked > 10


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_commands_print_what_they_show(skerry, page):
    options = {"cwd": skerry.folder, "env": skerry.env, "text": True}
    for kind, text in blocks(page):
        if kind == "yaml" and (name := re.match(r"# (\S+)\n", text)):
            skerry.write(name[1], text)
        elif kind == "python":
            subprocess.run([sys.executable, "-c", text], check=True, **options)
        elif kind == "console":
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, _, shown = step.partition("\n")
                assert subprocess.check_output(command, shell=True, **options) == shown, command


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
                assert anchor in slugs, f"{page.name}: {path}#{anchor}"
