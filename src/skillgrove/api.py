"""What the REST API answers. The server, its OpenAPI document and the client all use these types.

Times are RFC 3339, in UTC.
"""

from datetime import UTC, datetime
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from skillgrove.graphs import shapes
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
    trees: list[str] | None
    calls_per_minute: int | None
    calls_per_month: int | None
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


class Upstream(TypedDict):
    """`prefix` starts its tools' names. `last_error` stays after it recovers; for `skipped`, it is the reason."""

    name: str
    prefix: str | None
    state: Literal["connecting", "ready", "failed", "stopped", "invalid", "skipped"]
    since: str | None
    transport: Literal["stdio", "http"] | None
    protocol: str | None
    on_change: Literal["approve", "accept"] | None
    tools: int
    withheld: int
    last_error: str | None
    last_error_at: str | None
    warnings: list[str]


class Upstreams(TypedDict):
    """`file_error` says why the last edit of the configuration is not in use."""

    data: list[Upstream]
    file_error: str | None


class UnknownReferences(TypedDict):
    skill: str
    tools: list[str]
    models: list[str]


class ToolStatus(Upstreams):
    """`unknown` has up to 100 skills that name a tool or a model that this server lacks."""

    unknown: list[UnknownReferences]


class Tool(TypedDict):
    """`definition` is the tool as MCP lists it, under its served name."""

    name: str
    server: str
    digest: str
    read_only: bool
    direct: bool
    definition: dict[str, Any]


class ToolList(TypedDict):
    """`missing` has the names in the query that no tool answers to."""

    data: list[Tool]
    missing: list[str]
    total: int
    next_cursor: str | None


class ToolChange(TypedDict):
    """A definition that waits for approval, that the scan refuses, or that was accepted in the last 30 days."""

    name: str
    server: str
    change: Literal["added", "changed"]
    status: Literal["withheld", "refused", "accepted", "approved"]
    at: str
    digest: str
    diff: str
    findings: list[Finding]
    skills: list[str]
    trees: list[str]


class ToolChanges(TypedDict):
    data: list[ToolChange]


class Model(TypedDict):
    """A record also has any other keys that the catalog's file gives it."""

    id: str
    description: str
    intents: list[str]
    limits: dict[str, Any]


class ModelList(TypedDict):
    data: list[Model]


PinStatus = Literal["active", "yanked", "quarantined", "purged", "withdrawn"]


class TreeHead(TypedDict):
    name: str
    description: str
    version: int
    checksum: str


class TreeSummary(TreeHead):
    """It is `public` only while every skill that it pins is."""

    public: bool
    owner: str | None
    from_folder: bool
    node_count: int


class TreeList(TypedDict):
    data: list[TreeSummary]


class CatalogNode(TypedDict):
    """A node has a `skill` or a `control`. `unavailable` says why its skill cannot be loaded, if it cannot."""

    name: str
    description: str
    skill: str | None
    version: int | None
    control: shapes.Control | None
    unavailable: PinStatus | None
    tools: list[str]
    hints: shapes.Hints


class TreeCatalog(TreeHead):
    nodes: list[CatalogNode]


class TreePlan(TreeHead, shapes.Plan):
    """Each node is in one layer, except those in `context_only`, which only enhance others and never run."""


class TreeNext(shapes.Next):
    """Each node of the layers is in one of the lists from `ready` to `cancelled`. `version` is the tree's."""

    version: int


class Activation(SkillText):
    """`name` and `version` are the skill's. `prerequisites` and `context` name other nodes."""

    node: str
    tool_schemas: list[dict[str, Any]]
    prerequisites: list[str]
    context: list[str]


class PinnedTool(TypedDict):
    name: str
    digest: str
    state: Literal["same", "changed", "withheld", "gone"]


class TreePin(TypedDict):
    """It is `held` if the file names the revision. `unresolved` has declared tools that the tree did not get."""

    node: str
    skill: str
    version: int
    checksum: str
    status: PinStatus
    held: bool
    newest: int | None
    outdated: bool
    tools: list[PinnedTool]
    unresolved: list[str]


class TreeRevision(TypedDict):
    version: int
    checksum: str
    created_at: str
    author: str | None


class TreeDetail(TreeSummary):
    """`revisions` are newest first. `yaml` is a tree file with every revision and tool spelt out."""

    pins: list[TreePin]
    revisions: list[TreeRevision]
    yaml: str


class PinChange(TypedDict):
    """Each side is SKILL@REV, or null."""

    node: str
    old: str | None
    new: str | None


class TreeChanges(TypedDict):
    pins: list[PinChange]
    tools_added: list[str]
    tools_removed: list[str]
    tools_changed: list[str]


class TreeDiff(TreeChanges):
    name: str
    old: int
    new: int
    diff: str


class TreePublished(TreeChanges):
    """On a dry run it may be `changed` and is never `created`, and `version` is the current revision's, or 0."""

    name: str
    version: int
    checksum: str
    changed: bool
    created: bool
    public: bool
    findings: list[Finding]


class TreeAccess(TypedDict):
    name: str
    public: bool
    owner: str
    removed: bool


SearchKind = Literal["skills", "tools"]


class SkillUsage(TypedDict):
    name: str
    loads: int
    last_on: str


class ToolUsage(TypedDict):
    name: str
    calls: int
    failures: int
    last_on: str


class EmptySearch(TypedDict):
    query: str
    of: SearchKind
    times: int
    last_on: str


class DayUsage(TypedDict):
    day: str
    loads: int
    calls: int


class UsageTotals(TypedDict):
    """How long each list is before `limit` cuts it."""

    skills: int
    tools: int
    never_loaded: int
    empty_searches: int


class Usage(TypedDict):
    """Most used first. Days are dates in UTC. `never_loaded` looks further back than `since`."""

    since: str
    skills: list[SkillUsage]
    tools: list[ToolUsage]
    never_loaded: list[str]
    empty_searches: list[EmptySearch]
    totals: UsageTotals
    days: list[DayUsage]
