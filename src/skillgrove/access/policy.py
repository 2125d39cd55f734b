"""Every access decision. Nothing else in the product looks inside an `Actor` or a `Clearance`."""

from dataclasses import dataclass

from skillgrove.errors import SkillgroveError

ALL_SCOPES = frozenset({"read", "call", "publish", "admin"})


@dataclass(frozen=True, slots=True)
class Actor:
    user: str | None = None
    scopes: frozenset[str] = frozenset()
    local: bool = False
    """Whether this is the person who started the process, speaking over stdio."""


ANONYMOUS = Actor()
LOCAL_USER = Actor("local", ALL_SCOPES, local=True)


@dataclass(frozen=True, slots=True)
class Clearance:
    """What an actor may see. Actors with equal clearances get equal answers, so caches may key on it."""

    private: bool
    disk_paths: bool


def clearance(actor: Actor) -> Clearance:
    return Clearance(private="read" in actor.scopes, disk_paths=actor.local)


def may_see(cleared: Clearance, *, public: bool) -> bool:
    return public or cleared.private


def may_see_past_revision(cleared: Clearance, *, served_publicly: bool) -> bool:
    """Making a folder public does not publish the drafts that were saved in it while it was private."""
    return may_see(cleared, public=served_publicly)


def may_see_disk_paths(cleared: Clearance) -> bool:
    return cleared.disk_paths


def may_share_answers(cleared: Clearance) -> bool:
    """Whether a shared HTTP cache may keep what this caller is told."""
    return not cleared.private


def require_entry(actor: Actor, *, anything_public: bool) -> None:
    """A forgotten token must not look like an empty library."""
    if not may_see(clearance(actor), public=anything_public):
        hint = "Send a token in `Authorization: Bearer` or `x-api-key`. `skillgrove serve` prints where one is saved."
        raise SkillgroveError("token_required", "This server has nothing public, so it needs a token.", hint)
