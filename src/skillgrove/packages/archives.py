"""The skills in an archive, and the archive of a skill."""

import io
import posixpath
import zipfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace

from skillgrove.limits import PackageLimits
from skillgrove.packages import paths
from skillgrove.packages.document import Naming
from skillgrove.packages.entries import Entry
from skillgrove.packages.findings import Finding, RefusalError, excerpt
from skillgrove.packages.layout import PEEK_BYTES, has_frontmatter
from skillgrove.packages.package import Reading, no_skill_file, read_package
from skillgrove.packages.unpacking import Allowance, list_archive


class Archive:
    def __init__(self, data: bytes, allowance: Allowance) -> None:
        """Raises `RefusalError`."""
        self._entries = sorted(list_archive(data, allowance), key=lambda entry: entry.path)
        mains = {
            entry.path[: entry.path.rfind("/") + 1]: entry
            for entry in self._entries
            if paths.is_skill_file(posixpath.basename(entry.path)) and not _is_clutter(entry)
        }
        if not mains:
            raise no_skill_file()
        inner = {root for root in mains if root and not mains.keys().isdisjoint(_enclosing(root))}
        self.outermost = sorted(mains.keys() - inner)
        """The folders that hold a skill, each with a final slash, or "" for the top."""
        self.roots = sorted(
            root for root in mains if root not in inner or has_frontmatter(mains[root].read(PEEK_BYTES))
        )
        """Those, and the skills inside them that have frontmatter of their own."""

    def read(self, root: str, naming: Naming, limits: PackageLimits) -> Reading:
        naming = replace(naming, folder=posixpath.basename(root.rstrip("/")) or None)
        reading = read_package(self._inside(root), naming, limits)
        return replace(reading, findings=(*reading.findings, *self._strays(root)))

    def _inside(self, root: str) -> Iterator[Entry]:
        for at in range(bisect_left(self._entries, root, key=lambda entry: entry.path), len(self._entries)):
            entry = self._entries[at]
            if not entry.path.startswith(root):
                return
            target = entry.target[len(root) :] if entry.target and entry.target.startswith(root) else None
            yield replace(entry, path=entry.path[len(root) :], target=target)

    def _strays(self, root: str) -> Iterator[Finding]:
        if self.outermost == [root] and (
            strays := [e.path for e in self._entries if not e.path.startswith(root) and not _is_clutter(e)]
        ):
            message = f"Files outside the skill's folder were left out: {len(strays)}, such as {excerpt(strays[0])}."
            yield Finding("left_out", "warning", ".", 1, message, "Move them beside SKILL.md if the skill needs them.")


def read_archive(data: bytes, naming: Naming, limits: PackageLimits) -> Reading:
    """Read the one skill in an archive, whose SKILL.md is at the top or inside a folder."""
    try:
        archive = Archive(data, Allowance.for_package(limits))
        first, *others = archive.outermost
        if others:
            message = f"The archive holds more than one skill, such as {excerpt(first)} and {excerpt(others[0])}."
            raise RefusalError("many_skills", message, "Use `skillgrove import`, or pack one skill.", file=".")
    except RefusalError as refusal:
        return Reading(None, (refusal.finding,))
    return archive.read(first, naming, limits)


def write_zip(files: Iterable[tuple[str, bytes, bool]], *, compress: bool = False) -> bytes:
    """From paths, contents and executable bits. Only uncompressed is it the same everywhere: zlib builds differ."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content, executable in sorted(files):
            info = zipfile.ZipInfo(path)  # Its date is always the format's first day.
            info.create_system, info.external_attr = 3, (0o100755 if executable else 0o100644) << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED, 1)
    return buffer.getvalue()


def _enclosing(root: str) -> list[str]:
    return ["", *(f"{parent}/" for parent in paths.parents(root[: paths.MAX_PATH_BYTES].rstrip("/")))]


def _is_clutter(entry: Entry) -> bool:
    return any(map(paths.is_skipped, entry.path.split("/")))
