"""The `tools` commands with no server to ask: the same operations, on the store's own files."""

import asyncio
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from skillgrove import api
from skillgrove.access.policy import LOCAL_ADMIN
from skillgrove.delivery import tool_reports
from skillgrove.delivery.view import View
from skillgrove.errors import SkillgroveError
from skillgrove.limits import Limits
from skillgrove.registry.served import Change
from skillgrove.server import runs
from skillgrove.server.runs import Run
from skillgrove.server.service import Service, Setup, default_data_dir, open_service
from skillgrove.upstreams.gateway import Notice


class LocalTools:
    def __init__(self, service: Service, run: Run, source: str) -> None:
        self.source = source
        self._service = service
        self._run = run

    def tool_status(self) -> api.ToolStatus:
        """Counts come from the store, since something may have been approved after the run ended."""
        now = tool_reports.status(self._view)
        counted = {row["name"]: row for row in now["data"]}
        for row in self._run.health["data"]:
            if row["name"] in counted:
                row["tools"], row["withheld"] = counted[row["name"]]["tools"], counted[row["name"]]["withheld"]
        return {**self._run.health, "unknown": now["unknown"]}

    def tools(self, query: str, limit: int | None) -> api.ToolList:
        return asyncio.run(tool_reports.listing(self._view, query, limit, None))

    def tool(self, name: str) -> api.Tool:
        return tool_reports.one(self._view, name)

    def tool_changes(self) -> list[api.ToolChange]:
        return tool_reports.changes(self._view)["data"]

    def approve_tools(self, names: Sequence[str], reason: str | None) -> list[api.ToolChange]:
        return asyncio.run(tool_reports.approve(self._view, names, reason))["data"]

    @property
    def _view(self) -> View:
        return self._service.library.view(LOCAL_ADMIN)


class _Silent:
    def changed(self, changes: list[Change]) -> None: ...
    def notice(self, notice: Notice) -> None: ...


@contextmanager
def open_tools(data_dir: Path | None, mcp_config: Path | None, *, connect: bool) -> Iterator[LocalTools]:
    """With `connect` and a file, the upstreams are started and asked now, unless a run is already doing that."""
    run = runs.find(data_dir, mcp_config)
    source = "the run that is going on" if run and run.is_live else "the last run, which has ended"
    if connect and mcp_config and not (run and run.is_live):
        run, source = _check(_setup(run, data_dir, mcp_config)), "a check just now"
    if run is None:
        hint = "Give --mcp-config FILE to `tools status` to check its upstreams now, or --url to ask a server."
        raise SkillgroveError("no_upstreams", "No such run with --mcp-config is on record on this machine.", hint)
    with open_service(_setup(run, None, None), _Silent()) as service:
        service.load()
        service.gateway.remember(run.entries)
        yield LocalTools(service, run, f"{run.mcp_config}, from {source}")


def _setup(run: Run | None, data_dir: Path | None, mcp_config: Path | None) -> Setup:
    if run is None:
        return Setup([], data_dir or default_data_dir([]), Limits(), mcp_config=mcp_config)
    models = Path(run.models) if run.models and os.path.isfile(run.models) else None
    return Setup(run.roots, Path(run.data_dir), Limits(), False, mcp_config, models, run.on_change)


def _check(setup: Setup) -> Run:
    async def connect(service: Service) -> Run:
        async with service.running():
            await service.gateway.settle(service.gateway.toolbox.servers, math.inf)
            return service.run()

    with open_service(setup, _Silent()) as service:
        runs.save(run := asyncio.run(connect(service)))
    return run
