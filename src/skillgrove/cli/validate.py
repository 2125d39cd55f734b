"""`skillgrove validate`."""

from collections import Counter
from pathlib import Path

from skillgrove.cli import progress
from skillgrove.cli.findings import as_json, show_findings
from skillgrove.cli.options import Json, ReadingLimits
from skillgrove.cli.output import count, say, say_json
from skillgrove.limits import PackageLimits


def validate(
    *paths: Path, strict: bool = False, fix: bool = False, json: Json = False, limits: ReadingLimits = None
) -> int:
    """Check and scan skills without a server. Exits with 1 if any would be refused.

    Args:
        paths: Folders to search for skills, or archives. By default, this folder.
        strict: Also refuse whatever departs from the letter of the Agent Skills format.
        fix: Write the repairs into each SKILL.md. Archives are never changed.
    """
    from skillgrove.sources import validation

    verdicts = validation.validate(
        paths or [Path()],
        limits or PackageLimits(),
        strict=strict,
        fix=fix,
        track=lambda folders: progress.track(folders, "Checking"),
    )
    refused = sum(not verdict.ok for verdict in verdicts)
    if json:
        skills = [
            {"path": v.path, "name": v.name, "ok": v.ok, "fixed": v.fixed, "findings": as_json(v.findings)}
            for v in verdicts
        ]
        say_json({"skills": skills})
        return 1 if refused else 0

    for verdict in verdicts:
        show_findings(verdict.path, as_json(verdict.findings))
    tally = Counter(finding.severity for verdict in verdicts for finding in verdict.findings)
    totals = ", ".join(count(tally[severity], severity) for severity in ("error", "repair", "warning"))
    outcome = f"{count(len(verdicts), 'skill')}: {len(verdicts) - refused:,} accepted, {refused:,} refused"
    say("\n" if tally else "", (outcome, "bold red" if refused else "bold green"), f" ({totals}).")
    if fixed := sum(verdict.fixed for verdict in verdicts):
        say(f"Repairs were written to {count(fixed, 'file')}.")
    elif tally["repair"]:
        say("Repairs change only the served copy. --fix writes them to the files in a folder.")
    return 1 if refused else 0
