"""Checking folders and archives offline."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skillgrove.errors import SkillgroveError
from skillgrove.files import replace_file
from skillgrove.limits import PackageLimits
from skillgrove.packages import advice, paths
from skillgrove.packages.archives import max_archive_bytes, read_archive
from skillgrove.packages.findings import SKILL_FILE, Finding, has_errors, strictly
from skillgrove.packages.package import Reading
from skillgrove.sources import conflicts
from skillgrove.sources.discovery import discover, resolve_roots
from skillgrove.sources.folders import SkillFolder, read_folder


@dataclass(frozen=True, slots=True)
class Verdict:
    path: str
    name: str | None
    findings: list[Finding]
    fixed: bool = False

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)


def validate(
    targets: Sequence[Path],
    limits: PackageLimits,
    *,
    strict: bool,
    fix: bool,
    track: Callable[[list[SkillFolder]], Iterable[SkillFolder]] = iter,
) -> list[Verdict]:
    """A verdict for each skill in the folders and archives given. `fix` writes repairs back into folders."""
    archives = [path for path in targets if path.is_file() and not paths.is_skill_file(path.name)]
    found = discover(resolve_roots(path for path in targets if path not in archives))
    packed = {path: SkillFolder(path, path, len(targets)) for path in map(os.path.abspath, archives)}
    if not found.skills and not packed and not found.passed_over:
        hint = "A skill is a folder with a SKILL.md in it. To check an archive, give its own path."
        raise SkillgroveError("no_skills", f"There is no SKILL.md in {', '.join(map(str, targets))}.", hint)

    verdicts = {path: Verdict(path, None, [finding]) for path, finding in found.passed_over.items()}
    claims = []
    for source in track([*found.skills, *packed.values()]):
        is_archive = source.path in packed
        reading = _read_archive_file(source.path, limits) if is_archive else read_folder(source, limits)
        fixed = fix and not is_archive and _write_repairs(source, reading)
        findings = _findings(reading, strict=strict, fixed=fixed)
        document = reading.document
        verdicts[source.path] = Verdict(source.path, document.name if document else None, findings, fixed)
        if document and reading.package:
            checksum = reading.package.manifest.checksum
            claims.append(conflicts.Claim(source, document.name, checksum, document.header.line_of("name")))
    for path, finding in conflicts.settle(claims).items():
        verdicts[path].findings.append(finding)
    return [verdicts[path] for path in sorted(verdicts)]


def _read_archive_file(path: str, limits: PackageLimits) -> Reading:
    with open(path, "rb") as file:
        return read_archive(file.read(max_archive_bytes(limits) + 1), limits)


def _findings(reading: Reading, *, strict: bool, fixed: bool) -> list[Finding]:
    findings = [*reading.findings, *advice.remote_findings(reading)]
    if fixed:  # The file no longer has these faults, so they cannot fail a strict check.
        findings = [replace(f, breaks_format=False) if f.severity == "repair" else f for f in findings]
    if strict:
        findings = strictly([*findings, *advice.format_findings(reading)])
    return sorted(findings, key=lambda finding: (not paths.is_skill_file(finding.file), finding.file, finding.line))


def _write_repairs(folder: SkillFolder, reading: Reading) -> bool:
    repaired = next((finding.file for finding in reading.findings if finding.severity == "repair"), None)
    if reading.document is None or reading.package is None or repaired is None:
        return False
    file = Path(folder.real, repaired)
    replace_file(file, reading.document.text.encode())
    file.rename(file.with_name(SKILL_FILE))
    return True
