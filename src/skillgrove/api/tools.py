"""Upstreams, their tools, and models."""

from typing import Any, Literal

from typing_extensions import TypedDict

from skillgrove.api.common import Finding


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
