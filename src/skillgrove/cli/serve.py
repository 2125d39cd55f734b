"""`skillgrove serve` and `skillgrove mcp`."""

import gc
import logging
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from skillgrove.cli import progress
from skillgrove.cli.findings import short
from skillgrove.cli.options import DataDir, McpConfig, ModelsFile, SemanticModel, ServerLimits, absolute
from skillgrove.cli.output import own_command, say
from skillgrove.cli.serving_report import Report
from skillgrove.errors import SkillgroveError
from skillgrove.limits import Limits
from skillgrove.packages.surfaces import Surface

if TYPE_CHECKING:
    from skillgrove.server.service import Setup


def serve(
    *dirs: Path,
    host: str = "127.0.0.1",
    port: int = 8750,
    public: bool = False,
    data_dir: DataDir = None,
    mcp_config: McpConfig = None,
    models: ModelsFile = None,
    semantic_model: SemanticModel = None,
    allow_host: Sequence[str] = (),
    allow_origin: Sequence[str] = (),
    admin_token: Annotated[str | None, Parameter(show=False)] = None,
    json: bool = False,
    limits: ServerLimits = None,
) -> None:
    """Serve folders of skills, and other MCP servers' tools, over HTTP, as MCP and REST, and follow edits to them.

    Args:
        dirs: Folders to search for skills. If two skills have one name, the earlier folder wins.
        host: The address to listen on. The default is reachable from this machine only.
        port: The port to listen on; 0 takes any free one.
        public: Let callers without a token read these skills, for this run.
        allow_host: A host name that this server answers to. Repeat it for more.
        allow_origin: A web origin whose pages may call this server. Repeat it for more.
        json: Print one JSON object a line: the start, then each change.
    """
    setup = replace(_begin(dirs, data_dir, mcp_config, models, limits), public=public, semantic_model=semantic_model)
    from skillgrove.access.first_token import admin_token_file, ensure_admin_token
    from skillgrove.server import http
    from skillgrove.server.hosts import HostRules
    from skillgrove.server.service import open_service

    hosts = HostRules(host, allow_host, allow_origin)
    report = Report(setup.roots, as_json=json)
    with (
        http.listen(host, port) as listener,
        open_service(setup, report) as service,
    ):
        url, token_file = http.local_url(listener), admin_token_file(service.database)

        def prepare() -> None:
            statuses = service.load(progress.track)
            _settle_memory()
            report.started(
                statuses, service.registry.pushed_count, {"url": url, "public": public, "token_file": str(token_file)}
            )
            _explain(report, url, token_file, public=public)
            service.watcher.start()

        with _saved_login(url, ensure_admin_token(service.database, admin_token)):
            http.run(service, listener, hosts, prepare)


def mcp(
    *dirs: Path,
    surface: Surface = "mcp",
    tree: str | None = None,
    data_dir: DataDir = None,
    mcp_config: McpConfig = None,
    models: ModelsFile = None,
    semantic_model: SemanticModel = None,
    limits: ServerLimits = None,
) -> None:
    """Serve skills and tools over stdio, to the MCP client that starts this command. No token is needed.

    Args:
        dirs: Folders to search for skills. If two skills have one name, the earlier folder wins.
        surface: Offer the skills that apply to this surface.
        tree: Serve only this tree, as /mcp/TREE does.
    """
    setup = replace(
        _begin(dirs, data_dir, mcp_config, models, limits), on_change="accept", semantic_model=semantic_model
    )
    from skillgrove.server.mcp import stdio
    from skillgrove.server.service import open_service

    report = Report(setup.roots, err=True)
    with open_service(setup, report) as service:
        report.started(service.load(progress.track), service.registry.pushed_count, {})
        _settle_memory()
        service.watcher.start()
        stdio.run(service, surface, tree)


def _begin(
    dirs: Sequence[Path], data_dir: Path | None, mcp_config: Path | None, models: Path | None, limits: Limits | None
) -> "Setup":
    gc.disable()  # Start-up makes many objects and frees few, so collecting during it only wastes time.
    from skillgrove.server.service import Setup, default_data_dir
    from skillgrove.sources.discovery import resolve_roots

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    roots = resolve_roots(dirs)
    store = absolute(data_dir) or default_data_dir(roots)
    return Setup(roots, store, limits or Limits(), mcp_config=absolute(mcp_config), models=absolute(models))


def _settle_memory() -> None:
    gc.freeze()
    gc.enable()


@contextmanager
def _saved_login(url: str, token: str) -> Iterator[None]:
    """While the server runs, other commands on this machine find it and its token."""
    from skillgrove.client import logins

    try:
        with logins.editing() as saved:
            saved.running.pop(url, None)  # So that it goes last.
            saved.running[url] = token
        if saved.current not in (None, url):
            note = f"Other commands use {saved.current}, where you are logged in. For this server, add --url {url}."
            say(("note: ", "yellow"), note, err=True)
    except (OSError, SkillgroveError) as error:
        say(("warning: ", "yellow"), f"Other commands will need --url and --token: {error}", err=True)
    try:
        yield
    finally:
        with suppress(OSError, SkillgroveError), logins.editing() as saved:
            saved.running.pop(url, None)


def _explain(report: Report, url: str, token_file: Path, *, public: bool) -> None:
    access = "the folders' skills are public for this run" if public else "private: callers need a token"
    report.say(("\nMCP    ", "bold"), f"{url}/mcp")
    report.say(("REST   ", "bold"), f"{url}/v1/skills, described at {url}/docs")
    report.say(("Access ", "bold"), access)
    report.say(("Token  ", "bold"), f"saved in {short(str(token_file))}")
    report.say("\nConnect an agent (claude-code, codex, cursor or vscode):")
    if not public:
        report.say(f'  export SKILLGROVE_TOKEN="$(cat {shlex.quote(str(token_file))})"')
    report.say(f"  {own_command()} connect claude-code --url {url}{' --public' if public else ''} --write")
    report.say("\n", "Watching for edits. " if report.roots else "", "Ctrl-C stops.")
