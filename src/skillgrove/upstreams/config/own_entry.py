"""Recognising an entry that points at Skillgrove, from what is written alone."""

import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import parse_qsl

TOKEN_VARIABLE = "SKILLGROVE_TOKEN"

_PROGRAM = re.compile(r"skillgrove(\[.*\])?([@=~<>].*)?")
_LAUNCHER = re.compile(
    r"python[\d.]*w?|pyw?|uvx?|pipx|poetry|pdm|pixi|hatch|conda|env|(ba|z|da)?sh|cmd|powershell|pwsh"
)


def is_skillgrove(entry: Mapping[str, Any]) -> bool:
    command, args = entry.get("command"), entry.get("args")
    if not isinstance(command, str):
        return is_own_url(entry)
    # Split again, since a shell takes its whole command as one argument.
    line = " ".join(map(str, [command, *(args if isinstance(args, list) else [])]))
    words = [program_name(word.strip("\"'")) for word in line.split()]
    firsts = (program_name(command), *words[:1])
    return any(_PROGRAM.fullmatch(first) or _LAUNCHER.fullmatch(first) for first in firsts) and any(
        _PROGRAM.fullmatch(word) and following == "mcp" for word, following in pairwise(words)
    )


def is_own_url(entry: Mapping[str, Any]) -> bool:
    url = entry.get("url")
    return isinstance(url, str) and (
        ("tools", "lean") in parse_qsl(url.partition("?")[2]) or bool(re.search(rf"\b{TOKEN_VARIABLE}\b", str(entry)))
    )


def program_name(command: str) -> str:
    # A Windows path splits at either kind of slash.
    return PureWindowsPath(command).name.lower().removesuffix(".exe")
