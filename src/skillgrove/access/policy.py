"""Every access decision. Whatever is not allowed here is refused."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from skillgrove.errors import SkillgroveError
from skillgrove.storage.accounts import Grant, Token, User
from skillgrove.storage.ownership import Ownership

ALL_SCOPES = frozenset({"read", "call", "publish", "admin"})
BUILT_IN_ADMIN = "admin"
# `call` comes with no role: upstream calls run on the operator's credentials, so an admin grants it token by token.
_ROLE_SCOPES = {
    "reader": frozenset({"read"}),
    "publisher": frozenset({"read", "publish"}),
    "admin": frozenset({"read", "publish", "admin"}),
}


@dataclass(frozen=True, slots=True)
class Actor:
    token: Token | None = None
    scopes: frozenset[str] = frozenset()
    local: bool = False
    """Whether this is the person who started the process, who needs no token."""


ANONYMOUS = Actor()
LOCAL_USER = Actor(None, frozenset({"read", "call"}), local=True)
LOCAL_ADMIN = Actor(None, ALL_SCOPES, local=True)
"""Someone who runs a command on the store's own files, and so could do anything to them."""


def actor_for(token: Token | None, now: float) -> Actor:
    """A token is never stronger than its owner is today."""
    if token is None:
        hint = "Check it, and that any variable in it was expanded. Public skills need no token at all."
        raise SkillgroveError("invalid_token", "The token is not valid on this server.", hint)
    if (state := token_state(token, now)) != "active":
        raise SkillgroveError("invalid_token", f"The token is {state}.", "Ask an admin for a new one.")
    return Actor(token, _with_implied(token.scopes) & _ceiling(token.user))


def token_state(token: Token, now: float) -> str:
    if token.revoked_at is not None:
        return "revoked"
    if token.expires_at is not None and token.expires_at <= now:
        return "expired"
    return "disabled" if token.user.disabled else "active"


# Reading


@dataclass(frozen=True, slots=True)
class Clearance:
    """What an actor may see. Actors with equal clearances get equal answers, so caches may key on it."""

    private: bool
    disk_paths: bool


def clearance(actor: Actor) -> Clearance:
    return Clearance(private="read" in actor.scopes, disk_paths=actor.local)


def may_see(cleared: Clearance, *, public: bool) -> bool:
    return public or cleared.private


def may_see_revision(cleared: Clearance, *, pushed: bool, served_publicly: bool) -> bool:
    """Of a skill that may be seen. Making a folder public does not publish drafts saved while it was private."""
    return may_see(cleared, public=pushed or served_publicly)


def may_see_provenance(cleared: Clearance) -> bool:
    """People's names, sources and admins' reasons stay private even when a skill is public."""
    return cleared.private


def may_see_tools(cleared: Clearance) -> bool:
    return cleared.private


def may_see_disk_paths(cleared: Clearance) -> bool:
    return cleared.disk_paths


def may_share_answers(cleared: Clearance) -> bool:
    """Whether a shared HTTP cache may keep what this caller is told."""
    return not cleared.private


def require_entry(actor: Actor, *, anything_public: bool) -> None:
    """A forgotten token must not look like an empty library."""
    if not may_see(clearance(actor), public=anything_public):
        raise _token_required("This server has nothing public, so it needs a token.")


# Writing


def require(actor: Actor, scope: str) -> None:
    """Checked before anything is looked up, so that a refusal says nothing about what exists."""
    if actor.token is None and not actor.local:
        raise _token_required("This needs a token.")
    if scope not in actor.scopes:
        owner = "" if scope == "call" else ", and an owner whose role allows it"
        message = f"This needs a token with the {scope!r} scope{owner}."
        raise SkillgroveError("insufficient_scope", message, "Ask an admin for such a token.")


def require_scope(actor: Actor, scope: str) -> Token:
    """As `require`, for what is done in a user's name."""
    require(actor, scope)
    if actor.token is None:
        raise _token_required("This needs a token.")
    return actor.token


def require_maintainer(actor: Actor, name: str, ownership: Ownership) -> None:
    """To publish to a skill, yank its revisions or change its visibility."""
    _require_among(actor, name, ownership, (ownership.owner, *ownership.co_owners))


def require_owner(actor: Actor, name: str, ownership: Ownership) -> None:
    """To name a skill's owner and co-owners."""
    _require_among(actor, name, ownership, (ownership.owner,))


def require_changeable(user: User) -> None:
    if user.name == BUILT_IN_ADMIN:
        message = f"The user {BUILT_IN_ADMIN!r} stays an admin, so that the server cannot be locked out."
        raise SkillgroveError("forbidden", message, "Revoke its tokens instead.")


# Tokens


def require_token_for(actor: Actor, user: str | None) -> str:
    """Whose token the actor is making: their own, unless they are an admin."""
    own = require_scope(actor, "read").user.name
    if user and user != own:
        require_scope(actor, "admin")
    return user or own


def grant(actor: Actor, holder: User, asked: Grant) -> Grant:
    """What a new token may be. Unless an admin makes it, it is no stronger than its maker and ends with it."""
    maker = require_scope(actor, "read")
    wanted = frozenset({"read", *asked.scopes})
    is_admin = "admin" in actor.scopes
    if not is_admin and (excess := wanted - (actor.scopes - {"call"})):
        message = f"This token cannot grant the {min(excess)!r} scope."
        raise SkillgroveError("insufficient_scope", message, "Ask an admin to make the token.")
    if excess := wanted - _ceiling(holder):
        message = f"{holder.name} is a {holder.role}, so their tokens cannot have the {min(excess)!r} scope."
        raise SkillgroveError("forbidden", message, "Change their role first, or leave that scope out.")
    if is_admin:
        return replace(asked, scopes=wanted)
    expires_at = min(filter(None, (asked.expires_at, maker.expires_at)), default=None)
    return replace(asked, scopes=wanted, expires_at=expires_at, parent_id=maker.id)


def manageable(actor: Actor, tokens: Sequence[Token]) -> list[Token]:
    """The tokens that an actor may list and revoke. A narrowed token, as an agent has, reaches only its own line."""
    own = require_scope(actor, "read")
    if "admin" in actor.scopes:
        return list(tokens)
    if own.parent_id is None and actor.scopes >= _ROLE_SCOPES[own.user.role]:
        return [token for token in tokens if token.user.id == own.user.id]
    return with_descendants(own, tokens)


def with_descendants(root: Token, oldest_first: Sequence[Token]) -> list[Token]:
    line = {}
    for token in oldest_first:
        if token.id == root.id or token.parent_id in line:
            line[token.id] = token
    return list(line.values())


def _ceiling(user: User) -> frozenset[str]:
    return _ROLE_SCOPES[user.role] | {"call"}


def _with_implied(scopes: frozenset[str]) -> frozenset[str]:
    return scopes | {"publish"} if "admin" in scopes else scopes


def _require_among(actor: Actor, name: str, ownership: Ownership, allowed: Sequence[str]) -> None:
    if require_scope(actor, "publish").user.name not in allowed and "admin" not in actor.scopes:
        hint = f"Ask {ownership.owner} or an admin, or publish under another name."
        raise SkillgroveError("not_owner", f"The skill {name!r} belongs to {ownership.owner}.", hint)


def _token_required(message: str) -> SkillgroveError:
    hint = "Send a token in `Authorization: Bearer` or `x-api-key`, or run `skillgrove login`."
    return SkillgroveError("token_required", message, hint)
