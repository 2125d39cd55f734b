"""Scan findings that an admin has let pass."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection, select

from skillgrove.storage.tables import waivers


@dataclass(frozen=True, slots=True)
class Waiver:
    id: str
    code: str
    file: str
    digest: str
    reason: str
    author: str
    created_at: int


def load(connection: Connection) -> list[Waiver]:
    return [Waiver(*row) for row in connection.execute(select(waivers).order_by(waivers.c.created_at, waivers.c.id))]


def add(connection: Connection, waiver: Waiver) -> None:
    remove(connection, waiver.id)
    connection.execute(waivers.insert(), asdict(waiver))


def remove(connection: Connection, waiver_id: str) -> Waiver | None:
    row = connection.execute(waivers.delete().where(waivers.c.id == waiver_id).returning(waivers)).first()
    return Waiver(*row) if row else None
