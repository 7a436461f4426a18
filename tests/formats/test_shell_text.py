"""Bash is the judge: a script with a path moved prints what it would with the new path typed in."""

import subprocess

import pytest

from skerry.formats.shell_text import Script


def moved(text):
    script = Script(text)
    for match in reversed(list(script.paths("/data"))):
        words = script.expansion_at(match.start(), "${PLACE}")
        text = text[: match.start()] + words + text[match.end() :]
    return text


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("printf '[%s]' /data/a --in=/data", "[/a b/a][--in=/a b]"),
        ("printf '[%s]' \"/data/a\" '/data/$b' $'/data\\t'", "[/a b/a][/a b/$b][/a b\t]"),
        ('echo "it\'s /data" \\"/data', "it's /a b \"/a b"),
        ("echo \"$(printf '%s' \"x\" '/data') /data\"", "x/a b /a b"),
        ("echo ${UNSET:-/data} ${#PLACE} x:/data", "/a b 4 x:/a b"),
        ("# don't\necho /data # or '\necho '/data'", "/a b\n/a b"),
        ("cat <<END; echo '/data'\nit's /data\nEND\necho /data", "it's /a b\n/a b\n/a b"),
        ("cat <<-'END'\n\tit's\n\tEND\nprintf '[%s]' /data", "it's\n[/a b]"),
        ("N=1; echo $((1<<N)); cat <<<word\nprintf '[%s]' /data", "2\nword\n[/a b]"),
        ("case a in a) printf '[%s]' /data;; esac", "[/a b]"),
    ],
)
def test_a_path_expands_however_it_was_quoted(script, printed):
    output = subprocess.check_output(["bash", "-c", f"PLACE='/a b'\n{moved(script)}"], text=True)
    assert output.removesuffix("\n") == printed


@pytest.mark.parametrize(
    "text",
    [
        "ls /data2 /data.txt /data-old /data_x",
        "ls ./data dev/data ~/data */data s3://data",
        'ls $A/data ${A}/data "$A"/data $(pwd)/data $A"/data"',
        "# /data",
    ],
)
def test_other_paths_stay(text):
    assert moved(text) == text


def test_nothing_expands_in_a_quoted_here_document():
    script = Script("python <<'END'\nopen('/data')\nEND")
    [match] = script.paths("/data")
    assert script.expansion_at(match.start(), "${PLACE}") is None
