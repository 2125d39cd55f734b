"""A package, and the one way to read one."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from skillgrove.limits import PackageLimits
from skillgrove.packages import paths
from skillgrove.packages.document import Document, Naming, read_document
from skillgrove.packages.entries import Entry, collect
from skillgrove.packages.findings import SKILL_FILE, Finding, RefusalError, has_errors, repair
from skillgrove.packages.traits import Traits


@dataclass(frozen=True, slots=True)
class File:
    path: str
    digest: str
    """SHA-256 of the content, in hexadecimal."""
    size: int
    executable: bool


@dataclass(frozen=True, slots=True)
class Manifest:
    """Everything about a package but its files' contents."""

    name: str
    description: str
    checksum: str
    frontmatter_json: str
    """Few requests need it, and as objects it would be most of a large library's memory."""
    traits: Traits
    files: tuple[File, ...]
    """Sorted by path."""

    @property
    def frontmatter(self) -> dict[str, Any]:
        return msgspec.json.decode(self.frontmatter_json, type=dict[str, Any])

    @property
    def main(self) -> File:
        return next(file for file in self.files if file.path == SKILL_FILE)

    def file(self, path: str) -> File | None:
        return next((file for file in self.files if file.path == path), None)


@dataclass(frozen=True, slots=True)
class Package:
    manifest: Manifest
    contents: dict[str, bytes]
    """By digest."""


@dataclass(frozen=True, slots=True)
class Reading:
    package: Package | None
    """None if any finding is an error."""
    findings: tuple[Finding, ...]
    document: Document | None = None
    originals: tuple[tuple[Entry, bytes], ...] = ()
    """The files as their author saved them, which is what line numbers refer to."""


def read_package(listing: Iterable[Entry], naming: Naming, limits: PackageLimits) -> Reading:
    """Read the package in a listing. Faults become findings; nothing is raised."""
    findings: list[Finding] = []
    try:
        originals = collect(listing, limits, findings)
        main = next((item for item in originals if paths.is_skill_file(item[0].path)), None)
        if main is None:
            if has_errors(findings):
                return Reading(None, tuple(findings))
            raise no_skill_file()
        document = _read_main(*main, naming, limits, findings)
    except RefusalError as refusal:
        return Reading(None, (*findings, refusal.finding))

    stored = [(entry.path, content, entry.executable) for entry, content in originals if entry is not main[0]]
    package = _pack(document, [*stored, (SKILL_FILE, document.text.encode(), main[0].executable)])
    if sum(file.size for file in package.manifest.files) > limits.max_package_bytes:
        message = f"With its repairs the package is over the limit of {limits.max_package_bytes:,} bytes."
        findings.append(RefusalError("package_too_large", message, "Take large files out.").finding)
    return Reading(None if has_errors(findings) else package, tuple(findings), document, tuple(originals))


def no_skill_file() -> RefusalError:
    return RefusalError("skill_file_missing", "There is no SKILL.md.", "Put a SKILL.md at the top of the package.")


def describe(path: str, content: bytes, executable: bool) -> File:
    return File(path, hashlib.sha256(content).hexdigest(), len(content), executable)


def checksum(files: Iterable[File]) -> str:
    """SHA-256 of one line a file, `DIGEST MODE PATH`, sorted by path. Paths cannot hold a line break."""
    ordered = sorted(files, key=lambda file: file.path)
    lines = "".join(f"{file.digest} {'755' if file.executable else '644'} {file.path}\n" for file in ordered)
    return "sha256:" + hashlib.sha256(lines.encode()).hexdigest()


def _read_main(entry: Entry, raw: bytes, naming: Naming, limits: PackageLimits, findings: list[Finding]) -> Document:
    own: list[Finding] = []
    if entry.path != SKILL_FILE:
        own.append(repair("skill_file_case", 1, f"{entry.path} is served as SKILL.md.", "Rename it to SKILL.md."))
    try:
        return read_document(raw, naming, limits, own)
    except RefusalError as refusal:
        refusal.finding = replace(refusal.finding, file=entry.path)
        raise
    finally:
        findings.extend(replace(finding, file=entry.path) for finding in own)


def _pack(document: Document, stored: list[tuple[str, bytes, bool]]) -> Package:
    files, contents = [], {}
    for path, content, executable in sorted(stored):
        files.append(describe(path, content, executable))
        contents[files[-1].digest] = content
    frontmatter = msgspec.json.encode(document.frontmatter).decode()
    manifest = Manifest(
        document.name, document.description, checksum(files), frontmatter, document.traits, tuple(files)
    )
    return Package(manifest, contents)
