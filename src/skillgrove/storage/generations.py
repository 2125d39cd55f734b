"""The counters by which processes that share a store notice each other's writes."""

from sqlalchemy import Connection, select

from skillgrove.storage.tables import store


def current(connection: Connection) -> tuple[int, int]:
    """The store's generation, and the one in which waivers or blocked content last changed."""
    row = connection.execute(select(store.c.generation, store.c.rules_generation)).one()
    return row.generation, row.rules_generation


def advance(connection: Connection, *, rules: bool = False) -> int:
    values = dict.fromkeys(["generation", "rules_generation"] if rules else ["generation"], store.c.generation + 1)
    return int(connection.execute(store.update().values(values).returning(store.c.generation)).scalar_one())


def signing_key(connection: Connection) -> bytes:
    return bytes(connection.execute(select(store.c.signing_key)).scalar_one())
