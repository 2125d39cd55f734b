"""Recording who did what, and reading it back."""

from sqlalchemy import Connection

from skillgrove.access import policy
from skillgrove.access.policy import Actor
from skillgrove.storage import audit_events
from skillgrove.storage.audit_events import Event, Filter
from skillgrove.storage.database import Database

__all__ = ["AuditLog", "Filter", "record"]


def record(connection: Connection, actor: Actor, action: str, target: str, **details: object) -> None:
    """Call it inside the transaction that does the thing, so that neither can exist without the other."""
    token = actor.token
    user, token_id = (token.user.name, token.id) if token else (None, None)
    audit_events.add(connection, user, token_id, action, [(target, details)])


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, actor: Actor, wanted: Filter) -> list[Event]:
        policy.require_scope(actor, "admin")
        with self._database.read() as connection:
            return audit_events.find(connection, wanted)
