"""How many calls each token with a quota has made in the current minute and month."""

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select

from skillgrove.storage.tables import call_counts

_OF_TOKEN = call_counts.c.token_id == bindparam("token")


@dataclass(frozen=True, slots=True)
class Count:
    ends_at: float
    calls: int


def load(connection: Connection, token_id: int) -> dict[str, Count]:
    rows = connection.execute(select(call_counts).where(_OF_TOKEN), {"token": token_id})
    return {row.period: Count(row.ends_at, row.calls) for row in rows}


def save(connection: Connection, token_id: int, counts: dict[str, Count]) -> None:
    connection.execute(call_counts.delete().where(_OF_TOKEN), {"token": token_id})
    rows = [{"token_id": token_id, "period": p, "ends_at": c.ends_at, "calls": c.calls} for p, c in counts.items()]
    connection.execute(call_counts.insert(), rows)
