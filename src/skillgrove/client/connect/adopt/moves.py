"""Moving a skill so that a whole copy of it exists at every moment."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from skillgrove.files import real


def move(source: Path, destination: Path, link: str | None) -> None:
    """A link is made anew, with `link` as its target: a relative one would lead nowhere from another folder."""
    if os.path.lexists(destination):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(destination))
    destination.parent.mkdir(parents=True, exist_ok=True)
    if link is None:
        _rename(source, destination)
        return
    destination.symlink_to(link, target_is_directory=True)
    try:
        source.unlink()
    except OSError:
        destination.unlink()
        raise


def link_from(folder: Path, source: Path, project: Path | None) -> str | None:
    """How `source`, if it is a link, must be written in `folder`. Within a project it stays relative."""
    if not source.is_symlink():
        return None
    written = Path(os.readlink(source))
    target = Path(os.path.normpath(real(source.parent) / written))
    if real(target) != real(source):
        target = real(source)
    is_portable = project and not written.is_absolute() and target.is_relative_to(real(project))
    return os.path.relpath(target, real(folder)) if is_portable else str(target)


def remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _rename(source: Path, destination: Path) -> None:
    try:
        source.rename(destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_across(source, destination)


def _copy_across(source: Path, destination: Path) -> None:
    """Between file systems. Under its real name there is never half a skill."""
    draft, spent = (path.with_name(f".{path.name}.{os.getpid()}~") for path in (destination, source))
    try:
        shutil.copytree(source, draft, symlinks=True)
        source.rename(spent)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    draft.rename(destination)
    shutil.rmtree(spent, ignore_errors=True)
