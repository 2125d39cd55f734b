"""Reading a package from a zip or a tar.gz, in memory. Nothing is ever unpacked to disk."""

import gzip
import io
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO

from skillgrove.limits import PackageLimits
from skillgrove.packages import paths
from skillgrove.packages.entries import Entry, bad_path
from skillgrove.packages.findings import Finding, RefusalError, excerpt
from skillgrove.packages.package import Reading, no_skill_file, read_package

ARCHIVE_SUFFIXES = (".zip", ".skill", ".tar.gz", ".tgz")

# An archive also holds headers, and clutter such as node_modules that never enters the package.
_BYTES_ALLOWANCE = 4
_ENTRIES_ALLOWANCE = 40
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, ValueError, NotImplementedError)
_REPACK = "Pack the skill's folder again as a .zip or a .tar.gz."


def max_archive_bytes(limits: PackageLimits) -> int:
    return _BYTES_ALLOWANCE * limits.max_package_bytes


def read_archive(data: bytes, limits: PackageLimits) -> Reading:
    """Read the one skill in an archive, whose SKILL.md is at the top or inside a folder."""
    try:
        _check_bytes(len(data), limits)
        entries = list(_tar_entries(data, limits) if data.startswith(b"\x1f\x8b") else _zip_entries(data, limits))
        root = _package_root(entries)
        inside = [_rebased(entry, root) for entry in entries if entry.path.startswith(root)]
        reading = read_package(inside, posixpath.basename(root.rstrip("/")) or None, limits)
        return replace(reading, findings=(*reading.findings, *_strays(entries, root)))
    except RefusalError as refusal:
        return Reading(None, (refusal.finding,))
    except (*_DAMAGE, RecursionError) as error:
        message = f"The file is not a readable zip or tar.gz archive ({error})."
        return Reading(None, (Finding("bad_archive", "error", ".", 1, message, _REPACK),))


def _zip_entries(data: bytes, limits: PackageLimits) -> Iterator[Entry]:
    # zipfile builds an object for every directory record before it can be asked how many there are.
    _check_entries(data.count(b"PK\x01\x02"), limits)
    archive = zipfile.ZipFile(io.BytesIO(data))
    for info in archive.infolist():
        path = _path(_zip_name(info))
        if not path or info.filename.endswith(("/", "\\")):
            continue
        # zipfile cannot bound the memory that bzip2 and LZMA take.
        if info.flag_bits & _ZIP_ENCRYPTED or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            message = f"The entry {excerpt(path)} is encrypted, or is compressed with a method other than deflate."
            raise RefusalError("bad_archive", message, _REPACK, file=".")
        mode, read = info.external_attr >> 16, partial(_read, partial(archive.open, info))
        if stat.S_ISLNK(mode):
            yield _link(path, read(paths.MAX_PATH_BYTES).decode(errors="replace"))
        else:
            yield Entry(path, "file", read, executable=bool(mode & stat.S_IXUSR))


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Finder and many other tools write UTF-8 names without the flag that says so."""
    if info.flag_bits & _ZIP_UTF8:
        return info.filename
    try:
        return info.filename.encode("cp437").decode()
    except UnicodeError:
        return info.filename


def _tar_entries(data: bytes, limits: PackageLimits) -> Iterator[Entry]:
    # tarfile trusts the sizes in its headers, so it only sees data that is already bounded.
    unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)).read(max_archive_bytes(limits) + 1)
    _check_bytes(len(unpacked), limits)
    archive = tarfile.TarFile(fileobj=io.BytesIO(unpacked), encoding="utf-8")
    for count, member in enumerate(archive, 1):
        _check_entries(count, limits)
        path = _path(member.name)
        if not path or member.isdir():
            continue
        if member.issym():
            yield _link(path, member.linkname)
        elif member.islnk():
            yield Entry(path, "link", target=_path(member.linkname))
        elif member.isfile():
            read = partial(_read, partial(archive.extractfile, member))
            yield Entry(path, "file", read, executable=bool(member.mode & stat.S_IXUSR))
        else:
            yield Entry(path, "other")


def _read(opener: Callable[[], IO[bytes] | None], size: int) -> bytes:
    with opener() or io.BytesIO() as file:
        return file.read(size)


def _path(name: str) -> str:
    name = name.replace("\\", "/")  # Windows tools write either.
    if not paths.is_litter(posixpath.basename(name)) and (fault := paths.fault(name)):
        raise bad_path(name, fault)
    return "/".join(part for part in name.split("/") if part not in ("", "."))


def _link(path: str, text: str) -> Entry:
    target = posixpath.normpath(posixpath.join(posixpath.dirname(path), text))
    return Entry(path, "link", target=None if paths.fault(target) else target)


def _is_clutter(entry: Entry) -> bool:
    return any(map(paths.is_skipped, entry.path.split("/")))


def _package_root(entries: list[Entry]) -> str:
    """The folder of the outermost SKILL.md, with a final slash, or "" for the top."""
    mains = [e.path for e in entries if paths.is_skill_file(posixpath.basename(e.path)) and not _is_clutter(e)]
    roots = sorted({main[: main.rfind("/") + 1] for main in mains})
    if not roots:
        raise no_skill_file()
    if other := next((root for root in roots if not root.startswith(roots[0])), None):
        message = f"The archive holds more than one skill, such as {excerpt(roots[0])} and {excerpt(other)}."
        raise RefusalError("many_skills", message, "Unpack it and give the folder, or pack one skill.", file=".")
    return roots[0]


def _rebased(entry: Entry, root: str) -> Entry:
    target = entry.target[len(root) :] if entry.target and entry.target.startswith(root) else None
    return replace(entry, path=entry.path[len(root) :], target=target)


def _strays(entries: list[Entry], root: str) -> Iterator[Finding]:
    if strays := [entry.path for entry in entries if not entry.path.startswith(root) and not _is_clutter(entry)]:
        message = f"Files outside the skill's folder were left out: {len(strays)}, such as {excerpt(strays[0])}."
        yield Finding("left_out", "warning", ".", 1, message, "Move them beside SKILL.md if the skill needs them.")


def _check_bytes(size: int, limits: PackageLimits) -> None:
    if size > max_archive_bytes(limits):
        message = f"The archive is far over the limit of {limits.max_package_bytes:,} bytes for a package."
        raise RefusalError("package_too_large", message, "Take large files out.", file=".")


def _check_entries(count: int, limits: PackageLimits) -> None:
    if count > _ENTRIES_ALLOWANCE * limits.max_package_files:
        message = f"The archive is far over the limit of {limits.max_package_files:,} files for a package."
        raise RefusalError("too_many_files", message, "Pack only the files that the skill needs.", file=".")
