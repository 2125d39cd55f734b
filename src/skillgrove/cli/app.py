"""The command table, and the one place where errors become messages and exit codes."""

import sys
from collections.abc import Callable

from cyclopts import App, CycloptsError, Parameter
from cyclopts.config import Env

from skillgrove import __version__
from skillgrove.cli import browse, connect, serve, validate
from skillgrove.cli.output import fail
from skillgrove.errors import SkillgroveError


def build_app() -> App:
    app = App(
        name="skillgrove",
        help="Give AI agents the right skill on demand, over MCP and REST.",
        version=__version__,
        config=Env("SKILLGROVE_", command=False),
        default_parameter=Parameter(negative=()),
    )
    commands: dict[str, Callable[..., object]] = {
        "serve": serve.serve,
        "mcp": serve.mcp,
        "connect": connect.connect,
        "validate": validate.validate,
        "list": browse.list_skills,
        "search": browse.search,
        "show": browse.show,
    }
    for position, (name, command) in enumerate(commands.items()):
        app.command(command, name=name, sort_key=position)
    return app


def main() -> None:
    """Exit with 0 on success, 1 on failure, 2 for a wrong command line and 130 when interrupted."""
    try:
        build_app()(exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    except SkillgroveError as error:
        fail(error)
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        fail(SkillgroveError("system_error", str(error), "Check the path, its permissions and the free disk space."))
