"""One skill's folder on disk."""

import hashlib
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice

from skillgrove.limits import PackageLimits
from skillgrove.packages import paths
from skillgrove.packages.document import Naming
from skillgrove.packages.entries import Entry
from skillgrove.packages.findings import Finding, RefusalError
from skillgrove.packages.package import Reading, read_package

# The coarsest clock among common file systems. Within it, a second write can leave the same timestamps.
_CLOCK_TICK_NS = 2_000_000_000
# Between listing and reading, a file could be swapped for a link or a pipe.
_OPEN_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


@dataclass(frozen=True, slots=True)
class SkillFolder:
    path: str
    """Absolute, as it was found: it may pass through links."""
    real: str
    rank: int = 0
    """The position of its root among those that the user gave."""

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


def read_folder(folder: SkillFolder, limits: PackageLimits) -> Reading:
    return read_package(list_folder(folder.real), Naming(_as_utf8(folder.name)), limits)


def fingerprint(folder: SkillFolder, limits: PackageLimits) -> str | None:
    """A value that changes whenever the folder's files do, without reading them. None if there can be none."""
    settled = time.time_ns() - _CLOCK_TICK_NS
    marks: list[object] = [folder.real]
    try:
        # A folder that is far too large is refused whatever the rest of it holds.
        for path, item in islice(_walk(folder.real), 4 * limits.max_package_files):
            if paths.is_skipped(item.name):
                marks.append(path)
                continue
            info = item.stat(follow_symlinks=False)
            if max(info.st_mtime_ns, info.st_ctime_ns) > settled:
                return None
            marks.append((path, info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_mode, info.st_ino))
    except (OSError, RefusalError):
        return None
    return hashlib.sha256(ascii(marks).encode()).hexdigest()


def working_files(root: str) -> list[str]:
    """What is in a folder, and may be someone's work, but is never part of its package."""
    return [path for path, item in _walk(root) if paths.is_skipped(item.name) and item.name != "__pycache__"]


def unreadable(error: OSError, file: str) -> Finding:
    return _refusal(error, file).finding


def _refusal(error: OSError, file: str) -> RefusalError:
    message = f"It cannot be read: {error.strerror}."
    fix = "Check its permissions." if isinstance(error, PermissionError) else "Check the path."
    return RefusalError("unreadable", message, fix, file=file.encode(errors="replace").decode())


def _walk(root: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything but real folders, which are entered unless they are clutter. Links are never followed."""
    pending = [("", root)]
    while pending:
        prefix, directory = pending.pop()
        try:
            with os.scandir(directory) as listing:
                items = sorted(listing, key=lambda item: item.name)
        except OSError as error:
            raise _refusal(error, prefix or ".") from error
        for item in items:
            if item.is_dir(follow_symlinks=False) and not _is_junction(item) and not paths.is_skipped(item.name):
                pending.append((f"{prefix}{item.name}/", item.path))
            elif not paths.is_system_litter(item.name) and not _is_own_output(item):
                yield prefix + item.name, item


def _is_own_output(item: os.DirEntry[str]) -> bool:
    """With `serve . > log` inside a skill, each line about a revision would make another."""
    return any(item.inode() == own.st_ino and os.path.samestat(item.stat(), own) for own in _output_files())


@cache
def _output_files() -> list[os.stat_result]:
    with suppress(OSError):
        return [info for info in map(os.fstat, (1, 2)) if stat.S_ISREG(info.st_mode)]
    return []


def _is_junction(item: os.DirEntry[str]) -> bool:
    """Windows has a second kind of link, which passes for a folder."""
    return os.name == "nt" and os.path.realpath(item.path) != item.path


def list_folder(root: str) -> Iterator[Entry]:
    """`root` is a real path."""
    for name, item in _walk(root):
        path = _as_utf8(name)
        if item.is_symlink() or _is_junction(item):
            target = os.path.realpath(item.path)
            inside = target == root or target.startswith(root + os.sep)
            yield Entry(path, "link", target=_as_utf8(target[len(root) + 1 :]).replace(os.sep, "/") if inside else None)
        elif item.is_file():
            try:
                executable = bool(item.stat().st_mode & stat.S_IXUSR)
            except OSError as error:
                raise _refusal(error, path) from error
            yield Entry(path, "file", partial(_read, item, path), executable)
        else:
            yield Entry(path, "other")


def _as_utf8(name: str) -> str:
    """Python reads a name by the locale, but the same folder must give the same checksum under any."""
    return os.fsencode(name).decode(errors="surrogateescape")


def _read(item: os.DirEntry[str], path: str, size: int) -> bytes:
    try:
        with open(item.path, "rb", opener=lambda name, flags: os.open(name, flags | _OPEN_FLAGS)) as file:
            # Asking for `size` outright would allocate all of it, however small the file.
            content = file.read(min(size, expected := item.stat().st_size + 1))
            return content + file.read(size - len(content)) if len(content) == expected else content
    except OSError as error:
        raise _refusal(error, path) from error
