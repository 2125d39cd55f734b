"""Collecting one file's findings: once each, and not without end."""

from collections.abc import Iterable
from dataclasses import replace

from skillgrove.packages.findings import Finding
from skillgrove.scanning.passages import Passage
from skillgrove.scanning.rules import Hit, Rule

# For each rule in each file, so a flood of one kind can hide neither another rule nor another file.
MAX_LINES = {"error": 100, "warning": 10}


class FileReport:
    def __init__(self, file: str) -> None:
        self._file = file
        self._lines: dict[Rule, dict[int, Hit]] = {}
        self._subjects: set[tuple[Rule, bytes]] = set()
        self._cut: set[Rule] = set()

    def add(self, hits: Iterable[Hit], passage: Passage, *, note: str = "", again: bool = False) -> None:
        """`again` says that the passage is another reading of text that was searched, so only new things count."""
        known = frozenset(self._subjects if again else ())
        for hit in hits:
            if hit.rule in self._cut or (hit.rule, hit.subject) in known:
                continue
            lines, line = self._lines.setdefault(hit.rule, {}), passage.origin(hit.line)
            if line not in lines and len(lines) == MAX_LINES[hit.rule.severity]:
                self._cut.add(hit.rule)
                continue
            lines.setdefault(line, hit._replace(message=note + hit.message))
            if len(self._subjects) < 100 * MAX_LINES["error"]:
                self._subjects.add((hit.rule, hit.subject))

    def supersede(self, weaker: Rule, stronger: Rule, last_line: int) -> None:
        """Up to a line, drop what one rule says about a thing that another rule has found too."""
        self._lines[weaker] = {
            line: hit
            for line, hit in self._lines.get(weaker, {}).items()
            if line > last_line or (stronger, hit.subject) not in self._subjects
        }

    def findings(self) -> list[Finding]:
        findings: list[Finding] = []
        for rule, lines in self._lines.items():
            findings += (
                Finding(rule.code, rule.severity, self._file, line, lines[line].message, rule.fix)
                for line in sorted(lines)
            )
            if lines and rule in self._cut:
                findings[-1] = replace(findings[-1], message=findings[-1].message + " This file has more of these.")
        return sorted(findings, key=lambda finding: (finding.line, finding.code))
