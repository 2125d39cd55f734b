"""What the REST API answers. The server, its OpenAPI document and the client all use these types.

Times are RFC 3339, in UTC.
"""

from datetime import UTC, datetime
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from skillgrove.packages import findings
from skillgrove.packages.surfaces import Surface

Role = Literal["reader", "publisher", "admin"]
Scope = Literal["read", "call", "publish", "admin"]
Status = Literal["active", "yanked", "quarantined", "purged"]


def timestamp(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


class Finding(TypedDict):
    """A scan finding's `code` starts with `scan.`, and it has the file's `digest`. `waived` is an admin's reason."""

    code: str
    severity: findings.Severity
    file: str
    line: int
    message: str
    fix: str
    digest: NotRequired[str]
    waived: NotRequired[str]


def finding(found: findings.Finding) -> Finding:
    shown = Finding(
        code=found.code, severity=found.severity, file=found.file, line=found.line, message=found.message, fix=found.fix
    )
    if found.digest:
        shown["digest"] = found.digest
    if found.waived is not None:
        shown["waived"] = found.waived
    return shown


class Problem(TypedDict):
    """What went wrong. `code` is stable, and `hint` says what to do. A refused package comes with `findings`."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    hint: str
    findings: NotRequired[list[Finding]]


class Health(TypedDict):
    status: Literal["ok"]


class SkillSummary(TypedDict):
    name: str
    description: str
    surfaces: list[Surface]
    tools: list[str]
    models: dict[str, str]
    resources: list[str]
    version: int
    checksum: str


class SkillList(TypedDict):
    """`etag` is the ETag header's value. `next_cursor` is null on the last page."""

    data: list[SkillSummary]
    etag: str
    total: int
    next_cursor: str | None


class SkillText(TypedDict):
    """Has `body`, the whole SKILL.md; or, when a resource was asked for, its path and `content`."""

    name: str
    version: int
    checksum: str
    body: NotRequired[str]
    resource: NotRequired[str]
    content: NotRequired[str]
    resources: list[str]
    tools: list[str]
    models: dict[str, str]


class Source(TypedDict):
    url: str
    path: str
    commit: str | None


class RevisionSummary(TypedDict):
    """`author`, `source` and `reason` are null for callers without a token."""

    version: int
    checksum: str
    description: str
    created_at: str
    status: Status
    reason: str | None
    author: str | None
    source: Source | None


class History(TypedDict):
    """Revisions, newest first. `current` is the one that agents get. A served folder's skill has no `owner`."""

    data: list[RevisionSummary]
    current: int | None
    public: bool
    owner: str | None
    co_owners: list[str]


class RevisionFile(TypedDict):
    path: str
    size: int
    digest: str
    executable: bool


class RevisionDetail(RevisionSummary):
    """`findings` is the report that was stored with the revision: repairs, warnings and the scan."""

    name: str
    files: list[RevisionFile]
    findings: list[Finding]


class FileChange(TypedDict):
    """`diff` is a unified diff. It is null, and `note` says why, for a file that is not text or is too large."""

    path: str
    change: Literal["added", "removed", "changed"]
    diff: str | None
    note: str | None


class Diff(TypedDict):
    name: str
    old: int
    new: int
    files: list[FileChange]


class Published(TypedDict):
    """`created` is false if that content was there already."""

    name: str
    version: int
    checksum: str
    created: bool
    status: Status
    public: bool
    findings: list[Finding]


class Access(TypedDict):
    name: str
    public: bool
    owner: str
    co_owners: list[str]


class Retired(TypedDict):
    """`versions` are the revisions that were affected, and `current` the one that agents get now."""

    name: str
    versions: list[int]
    status: Status
    current: int | None


class Purged(Retired):
    """`kept` maps each file that was not erased to the other revisions that hold it, as NAME@REV."""

    kept: dict[str, list[str]]
    log_emptied: bool


class IndexEntry(TypedDict):
    name: str
    description: str
    type: Literal["archive"]
    url: str
    digest: str


DiscoveryIndex = TypedDict("DiscoveryIndex", {"$schema": str, "skills": list[IndexEntry]})


class User(TypedDict):
    name: str
    role: str
    disabled: bool
    created_at: str


class UserList(TypedDict):
    data: list[User]


class Token(TypedDict):
    """`state` is active, revoked, expired, or disabled with its user. `made_by` is the token that it ends with."""

    id: int
    name: str
    user: str
    scopes: list[str]
    state: str
    made_by: int | None
    created_at: str
    expires_at: str | None


class NewToken(Token):
    """`token` is shown this once."""

    token: str


class TokenList(TypedDict):
    data: list[Token]


class Identity(TypedDict):
    """`scopes` are those that the token has and its user's role allows."""

    user: str
    role: str
    scopes: list[str]
    token: Token


class Waiver(TypedDict):
    id: str
    code: str
    file: str
    digest: str
    reason: str
    author: str
    created_at: str


class WaiverList(TypedDict):
    data: list[Waiver]


class AuditEvent(TypedDict):
    """`actor` is null for what the server did by itself."""

    id: int
    at: str
    actor: str | None
    token_id: int | None
    action: str
    target: str
    details: dict[str, Any]


class AuditPage(TypedDict):
    """Newest first."""

    data: list[AuditEvent]
    next_cursor: str | None
