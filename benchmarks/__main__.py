"""Print our figure, the peer's and the ratio: `python -m benchmarks [SUITE...]`, as root.

A suite is a module of this folder with `measure()`, which yields rows, and, if it needs peers,
`install()`. Installing has the network. Measuring has loopback alone, so no peer can call home.
"""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

INSIDE = "SKERRY_BENCHMARK_ISOLATED"


def suites() -> list[str]:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return [file.stem for file in files if "\ndef measure(" in file.read_text()]


def report(name: str) -> None:
    print(f"\n## {name}\n\n| what | Skerry | peer | peer's | times better |\n" + "| --- " * 5 + "|")
    for row in import_module(f"benchmarks.{name}").measure():
        theirs = "" if row.theirs is None else f"{row.theirs:,.4g} {row.unit}"
        ratio = "" if row.ratio is None else f"{row.ratio:.2f}"
        print(f"| {row.what} | {row.ours:,.4g} {row.unit} | {row.peer} | {theirs} | {ratio} |")


def main(names: list[str]) -> None:
    if unknown := set(names) - set(suites()):
        sys.exit(f"no suite {', '.join(unknown)}; there are: {', '.join(suites())}")
    if INSIDE in os.environ:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return report(*names)
    for name in names or suites():
        suite = import_module(f"benchmarks.{name}")
        if hasattr(suite, "install"):
            suite.install()
        isolated = ["unshare", "--net", sys.executable, "-u", "-m", "benchmarks", name]
        subprocess.run(isolated, env=os.environ | {INSIDE: "1"}, check=True)
    return None


main(sys.argv[1:])
