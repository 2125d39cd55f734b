"""`skillgrove serve`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from skillgrove.cli import progress
from skillgrove.cli.findings import short
from skillgrove.cli.options import (
    DatabaseUrl,
    DataDir,
    McpConfig,
    ModelsFile,
    Network,
    SemanticModel,
    ServerLimits,
    SingleSignOn,
)
from skillgrove.cli.output import own_command, say
from skillgrove.cli.serving_report import Report
from skillgrove.cli.starting import begin, settle_memory
from skillgrove.errors import SkillgroveError
from skillgrove.hosting import Hosting
from skillgrove.sign_on import SignOn


def serve(
    *dirs: Path,
    port: int = 8750,
    public: bool = False,
    data_dir: DataDir = None,
    database: DatabaseUrl = None,
    mcp_config: McpConfig = None,
    models: ModelsFile = None,
    semantic_model: SemanticModel = None,
    admin_token: Annotated[str | None, Parameter(show=False)] = None,
    json: bool = False,
    hosting: Network = None,
    sign_on: SingleSignOn = None,
    limits: ServerLimits = None,
) -> None:
    """Serve folders of skills, and other MCP servers' tools, over HTTP, as MCP and REST, and follow edits to them.

    Args:
        dirs: Folders to search for skills. If two skills have one name, the earlier folder wins.
        port: The port to listen on; 0 takes any free one.
        public: Let callers without a token read these skills, for this run.
        json: Print one JSON object a line: the start, then each change.
    """
    hosting = hosting or Hosting()
    log_format = hosting.log_format or ("json" if json else "text")
    setup = begin(dirs, data_dir, mcp_config, models, limits, database=database, log_format=log_format)
    setup = replace(setup, public=public, semantic_model=semantic_model, sign_on=sign_on or SignOn())
    from skillgrove.access.first_token import admin_token_file, ensure_admin_token
    from skillgrove.server import http
    from skillgrove.server.front import Front
    from skillgrove.server.listening import listen, local_url
    from skillgrove.server.service import open_service

    front = Front(hosting)
    report = Report(setup.roots, as_json=json)
    with (
        listen(hosting.host, port) as listener,
        open_service(setup, report) as service,
    ):
        url, token_file = local_url(listener), admin_token_file(service.database)

        def prepare() -> None:
            statuses = service.load(progress.track)
            settle_memory()
            report.started(
                statuses, service.registry.pushed_count, {"url": url, "public": public, "token_file": str(token_file)}
            )
            _explain(report, url, token_file, public=public)
            service.watcher.start()

        with _saved_login(url, ensure_admin_token(service.database, admin_token)):
            http.run(service, listener, front, prepare)


@contextmanager
def _saved_login(url: str, token: str | None) -> Iterator[None]:
    """While the server runs, other commands on this machine find it and its token."""
    from skillgrove.client import logins

    if token is None:
        yield
        return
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
