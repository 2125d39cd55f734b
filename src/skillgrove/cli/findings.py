"""Showing findings."""

import os
from collections.abc import Iterable

from skillgrove.cli.output import say
from skillgrove.packages.findings import Finding

_STYLES = {"error": "bold red", "warning": "yellow", "repair": "cyan"}


def short(path: str) -> str:
    """Relative to the working folder, if it is inside it."""
    here = os.getcwd()
    return os.path.relpath(path) if path == here or path.startswith(here + os.sep) else path


def show_findings(package: str, findings: Iterable[Finding], *, err: bool = False) -> None:
    """`path:line:` first, which editors and terminals can open."""
    for finding in findings:
        place = short(os.path.normpath(os.path.join(package, finding.file)))
        label = (finding.severity, _STYLES[finding.severity])
        say(
            (f"{place}:{finding.line}: ", "bold"), label, f": {finding.message} ", (f"[{finding.code}]", "dim"), err=err
        )
        say(("    Fix: ", "dim"), finding.fix, err=err)


def as_json(findings: Iterable[Finding]) -> list[dict[str, object]]:
    return [
        {"code": f.code, "severity": f.severity, "file": f.file, "line": f.line, "message": f.message, "fix": f.fix}
        for f in findings
    ]
