"""The first steps of `serve` and `mcp`."""

import gc
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skillgrove.cli.options import absolute
from skillgrove.hosting import LogFormat
from skillgrove.limits import Limits

if TYPE_CHECKING:
    from skillgrove.server.service import Setup


def begin(
    dirs: Sequence[Path],
    data_dir: Path | None,
    mcp_config: Path | None,
    models: Path | None,
    limits: Limits | None,
    *,
    database: str | None = None,
    log_format: LogFormat = "text",
) -> "Setup":
    gc.disable()  # Start-up makes many objects and frees few, so collecting during it only wastes time.
    from skillgrove.server import logs
    from skillgrove.server.service import Setup, default_data_dir
    from skillgrove.sources.discovery import resolve_roots

    logs.configure(log_format)
    roots = resolve_roots(dirs)
    store = absolute(data_dir) or (cache_for(database) if database else default_data_dir(roots))
    files = absolute(mcp_config), absolute(models)
    return Setup(roots, store, limits or Limits(), mcp_config=files[0], models=files[1], database=database or None)


def cache_for(database: str) -> Path:
    """The data folder of a replica that is given none. A new password does not change it."""
    import hashlib

    import platformdirs

    digest = hashlib.sha256(os.fsencode(database.strip().partition("://")[2].rpartition("@")[2])).hexdigest()[:12]
    return platformdirs.user_data_path("skillgrove", appauthor=False) / "stores" / f"postgresql-{digest}"


def settle_memory() -> None:
    gc.freeze()
    gc.enable()
