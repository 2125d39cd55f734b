"""A skill's revisions as a record: who made each, and whether it has been retired."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import msgspec
from sqlalchemy import Connection, exists, select

from skillgrove.api import Status
from skillgrove.storage.revisions import Source
from skillgrove.storage.tables import blobs, folder_states, revision_files, revision_origins, revisions, skills

Retirement = Literal["yanked", "quarantined", "purged"]


@dataclass(frozen=True, slots=True)
class Record:
    id: int
    number: int
    checksum: str
    description: str
    created_at: int
    served_publicly: bool
    author: str | None
    """None if it was read from a served folder."""
    source: Source | None
    status: Status
    reason: str | None
    origins: list[str]
    """The served folders that it was read from."""

    @property
    def blocked(self) -> bool:
        return self.status in ("quarantined", "purged")


def load(connection: Connection, names: Collection[str]) -> dict[str, list[Record]]:
    """Each skill's revisions, newest first."""
    found: dict[str, list[Record]] = {name: [] for name in names}
    light = [column for column in revisions.c if column.name not in ("frontmatter", "traits", "findings")]
    query = select(skills.c.name, revision_origins.c.path, *light).select_from(
        skills.join(revisions).outerjoin(revision_origins)
    )
    gravest_first: tuple[Retirement, ...] = ("purged", "quarantined", "yanked")
    for row in connection.execute(query.where(skills.c.name.in_(names)).order_by(revisions.c.number.desc())):
        records = found[row.name]
        if not records or records[-1].id != row.id:
            status = next((kind for kind in gravest_first if getattr(row, kind) is not None), None)
            source = msgspec.json.decode(row.source, type=Source) if row.source else None
            head = row.id, row.number, row.checksum, row.description, row.created_at, row.served_publicly, row.author
            records.append(Record(*head, source, status or "active", status and getattr(row, status), []))
        if row.path is not None:
            records[-1].origins.append(os.fsdecode(row.path))
    return found


def retire(connection: Connection, ids: Collection[int], kind: Retirement, reason: str | None) -> None:
    """A reason of None undoes it."""
    connection.execute(revisions.update().where(revisions.c.id.in_(ids)).values({kind: reason}))


def checksums_of(connection: Connection, kind: Retirement) -> frozenset[str]:
    return frozenset(connection.scalars(select(revisions.c.checksum).where(revisions.c[kind].is_not(None))))


def erase(connection: Connection, ids: Collection[int]) -> dict[str, list[tuple[str, int]]]:
    """Delete all that came from these revisions' files, but for files that other revisions hold.

    Returns those files' paths, each with the names and numbers of the revisions that hold it.
    """
    files = revision_files.c
    own = connection.execute(select(files.path, files.digest).where(files.revision_id.in_(ids))).all()
    digests = {digest for _, digest in own}
    connection.execute(revision_files.delete().where(files.revision_id.in_(ids)))
    checksums = select(revisions.c.checksum).where(revisions.c.id.in_(ids))
    connection.execute(folder_states.delete().where(folder_states.c.checksum.in_(checksums)))
    emptied = {"description": "", "frontmatter": "{}", "traits": "{}", "findings": "[]"}
    connection.execute(revisions.update().where(revisions.c.id.in_(ids)).values(emptied))
    still_held = exists().where(files.digest == blobs.c.digest)
    connection.execute(blobs.delete().where(blobs.c.digest.in_(digests), ~still_held))

    holders: dict[str, list[tuple[str, int]]] = {}
    query = select(files.digest, skills.c.name, revisions.c.number).select_from(
        revision_files.join(revisions).join(skills)
    )
    for digest, name, number in sorted(connection.execute(query.where(files.digest.in_(digests)).distinct())):
        holders.setdefault(digest, []).append((name, number))
    return {path: holders[digest] for path, digest in sorted(own) if digest in holders}
