"""What the routes answer. These types are both the code's and the OpenAPI document's."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from skillgrove.packages.traits import Surface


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


class RevisionSummary(TypedDict):
    """`created_at` is an RFC 3339 time in UTC."""

    version: int
    checksum: str
    description: str
    created_at: str


class RevisionList(TypedDict):
    """Newest first."""

    data: list[RevisionSummary]


class RevisionFile(TypedDict):
    path: str
    size: int
    digest: str
    executable: bool


class RevisionDetail(TypedDict):
    name: str
    version: int
    checksum: str
    description: str
    files: list[RevisionFile]


class Health(TypedDict):
    status: Literal["ok"]
