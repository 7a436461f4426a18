"""The manual agrees with the product: its files are valid, and its commands and links exist."""

import re
from pathlib import Path

import click
import pytest

from skerry.cli.main import COMMANDS, main
from skerry.model.cluster import Cluster
from skerry.model.documents import parse_file
from skerry.model.job import Job
from skerry.model.settings import ServerSettings
from tests.driver import PROJECT
from tests.project.manual import PAGES, blocks, steps, tokens

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def spans(page):
    """The code within its sentences and tables."""
    inner = (child for token in tokens(page) for child in token.children or ())
    return [child.content for child in inner if child.type == "code_inline"]


def model_of(text):
    if re.search(r"\btype: (local|ssh|slurm|kubernetes)\b", text):
        return Cluster
    keys = set(re.findall(r"^(\w+):", text, re.MULTILINE))
    return ServerSettings if keys <= ServerSettings.model_fields.keys() else Job


def test_the_files_of_pages_and_examples_are_valid():
    files = [(page, text) for page in PAGES.values() for k, text in blocks(page) if k == "yaml"]
    files += [(file, file.read_text()) for file in PROJECT.glob("examples/*/*.yaml")]
    ours = [(page, text) for page, text in files if not re.search("use_spot|file_mounts", text)]
    for page, text in ours:
        is_part = model_of(text) is Job and not re.search(r"^(run|roles):", text, re.MULTILINE)
        parse_file(model_of(text), text + "run: x" * is_part, page.name)
    assert len(ours) > 20


def mistakes(line):
    """The commands and options in a `skerry` line that the CLI does not have."""
    command, context = main, click.Context(main)
    for word in line.split():
        if isinstance(command, click.Group) and re.fullmatch(r"[a-z][a-z-]*", word):
            if not (command := command.get_command(context, word)):
                return [word]
        elif option := re.match(r"\[?(--?[a-z][a-z-]*)", word):
            if not any(option[1] in one.opts for one in command.get_params(context)):
                return [option[1]]
        elif word in ("|", "&&", "#", "--"):
            break
    return []


def test_the_check_of_commands_finds_mistakes():
    assert mistakes("data stage x --to a [--pin]") == []
    assert mistakes("data stash x") == ["stash"]
    assert mistakes("run job.yaml --at hpc") == ["--at"]


@each_page
def test_the_commands_and_options_that_it_names_exist(page):
    texts = [*spans(page), *(step.text for step in steps(page) if not step.is_python)]
    for text in texts:
        for line in re.findall(r"(?:^|[(;|&] ?)skerry ((?:[^;)\n]|(?<=\\)\n)+)", text, re.M):
            assert not mistakes(line), text


@each_page
def test_no_command_is_outside_the_blocks_that_run(page):
    others = [token for token in tokens(page) if token.type in ("code_block", "fence")]
    for token in (token for token in others if token.info not in ("sh", "console")):
        assert not re.search(r"^(\$ )?skerry \w", token.content, re.MULTILINE), token.content


def test_every_page_with_commands_is_followed():
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_pages*.py"))
    assert [name for name in PAGES if any(steps(PAGES[name])) and f'"{name}"' not in tests] == []


def test_every_command_and_every_key_is_in_the_manual():
    texts = [page.read_text() for page in PAGES.values()]
    code = "\n".join(span for page in PAGES.values() for span in spans(page))
    code += "\n".join(text for page in PAGES.values() for _, text in blocks(page))
    keys = [key for model in (Job, Cluster, ServerSettings) for key in model.model_fields]
    assert [word for word in (*COMMANDS, *keys) if not re.search(rf"\b{word}\b", code)] == []
    assert [name for name in list(PAGES)[1:] if f"(docs/{name}.md" not in texts[0]] == []


@pytest.mark.parametrize("page", [*PAGES.values(), PROJECT / "lab/README.md"], ids=[*PAGES, "lab"])
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
            assert anchor in slugs, f"{path}#{anchor}"
