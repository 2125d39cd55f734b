"""What reading a package has to say about it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

SKILL_FILE = "SKILL.md"

Severity = Literal["repair", "warning", "error"]


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    severity: Severity
    file: str
    """Path within the package."""
    line: int
    """Line in the author's file, from 1. A finding about a whole file has line 1."""
    message: str
    fix: str
    breaks_format: bool = False
    """Whether this departs from the letter of the Agent Skills format."""


class RefusalError(Exception):
    """Reading cannot go on."""

    def __init__(self, code: str, message: str, fix: str, *, file: str = SKILL_FILE, line: int = 1) -> None:
        super().__init__(message)
        self.finding = Finding(code, "error", file, line, message, fix)


def repair(code: str, line: int, message: str, fix: str) -> Finding:
    """A change made to the stored SKILL.md, to bring it within the format."""
    return Finding(code, "repair", SKILL_FILE, line, message, fix, breaks_format=True)


def strictly(findings: Iterable[Finding]) -> list[Finding]:
    return [replace(finding, severity="error") if finding.breaks_format else finding for finding in findings]


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def excerpt(text: str, length: int = 80) -> str:
    """Quote an author's text in a message."""
    return repr(text if len(text) <= length else text[: length - 1] + "…")
