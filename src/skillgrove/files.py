"""Replacing a file so that a crash or a full disk leaves either the old content or the new."""

import os
import shutil
import tempfile
from pathlib import Path


def replace_file(path: Path, content: bytes, *, secret: bool = False, shared: bool = False) -> None:
    """Write through any link, keeping the file's mode unless it is `secret`.

    A new file is for its owner alone unless it is `shared`.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # The final `~` makes a watching server pass over the draft, as it does over editors' backups.
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix="~")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if path.exists() and not secret:
            shutil.copymode(path, draft)
        elif shared:
            os.chmod(draft, 0o644)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
