"""Schema migrations. Each file in `versions` is named for its revision, and is never edited once released."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from skillgrove.errors import SkillgroveError

_HERE = Path(__file__).parent


def is_current(connection: Connection) -> bool:
    """Answered without Alembic, whose import would slow every start."""
    known = sorted(script.name.partition("_")[0] for script in _HERE.glob("versions/[0-9]*.py"))
    if not inspect(connection).has_table("alembic_version"):
        return False
    version = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if version not in known:
        message = f"The store was written by a newer Skillgrove (schema {version}; this one knows {known[-1]})."
        raise SkillgroveError("store_too_new", message, "Upgrade Skillgrove, or give another --data-dir.")
    return bool(version == known[-1])


def upgrade(connection: Connection, to: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_HERE).replace("%", "%%"))
    command.upgrade(config, to)
