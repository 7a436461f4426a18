"""Sites and strategies as they are typed on the command line."""

import re
from difflib import get_close_matches

from skerry.model.errors import InvalidError
from skerry.scheduler.strategies import STRATEGIES

MAX_SITES = 200
_SITE = re.compile(r"(?:([\w.-]+)\s*=\s*)?(\d{1,9}(?:\.\d+)?|\.\d+)%?", re.ASCII)


def _items(text: str) -> list[str]:
    return [item.strip() for item in re.split(r"[,;/]", text) if item.strip()]


def parse_strategies(text: str) -> list[str]:
    names = _items(text.lower())
    if names == ["all"]:
        return list(STRATEGIES)
    for name in names or [""]:
        if name not in STRATEGIES:
            close = get_close_matches(name, STRATEGIES, n=1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(STRATEGIES)}"
            raise InvalidError(f"--strategy: there is no strategy {name!r}; {hint}")
    return list(dict.fromkeys(names))


def parse_sites(option: str, text: str) -> dict[str, float]:
    """`40,30` or `east=64,west=32`. A site with no name is called by its place: site1, site2."""
    sites: dict[str, float] = {}
    for place, item in enumerate(_items(text) or [""], 1):
        match = _SITE.fullmatch(item)
        if not match or float(match[2]) == 0:
            raise InvalidError(f"{option}: {item!r} is not a size above 0, such as 40 or east=64")
        name = match[1] or f"site{place}"
        if name in sites:
            raise InvalidError(f"{option}: {name} is named twice")
        sites[name] = float(match[2])
    if len(sites) > MAX_SITES:
        raise InvalidError(f"{option}: at most {MAX_SITES} sites can be simulated")
    return sites


def whole_nodes(option: str, sizes: dict[str, float], node_size: int) -> dict[str, int]:
    for site, size in sizes.items():
        if size % node_size:
            raise InvalidError(
                f"{option}: {site}={size:g} does not make whole nodes of {node_size}; "
                "set --node-size"
            )
    return {site: int(size // node_size) for site, size in sizes.items()}


def parse_added(text: str, sites: dict[str, int], node_size: int) -> dict[str, int]:
    added = parse_sites("--add", text)
    if not all("=" in item for item in _items(text)) or added.keys() - sites.keys():
        example = f"{next(iter(sites))}=64"
        raise InvalidError(f"--add: name one of the sites ({', '.join(sites)}), as in {example}")
    return whole_nodes("--add", added, node_size)
