"""Finding the skill and the revision that an operation names."""

from sqlalchemy import Connection

from skillgrove.errors import SkillgroveError
from skillgrove.packages.findings import excerpt
from skillgrove.registry.skills import History, Registry
from skillgrove.storage.history import Record


def require_history(registry: Registry, connection: Connection, name: str) -> History:
    if found := registry.history(name, connection):
        return found
    raise SkillgroveError("not_found", f"There is no skill named {excerpt(name)}.", "`skillgrove list` shows them.")


def require_record(found: History, name: str, number: int) -> Record:
    if record := next((record for record in found.records if record.number == number), None):
        return record
    hint = "The skill's history lists its revisions."
    raise SkillgroveError("revision_not_found", f"The skill {name!r} has no revision {number}.", hint)
