"""The command table, and the one place where errors become messages and exit codes."""

import sys
from collections.abc import Callable

from cyclopts import App, CycloptsError, Group, Parameter
from cyclopts.config import Env

from skillgrove import __version__
from skillgrove.cli import (
    accounts,
    admin,
    backup,
    browse,
    connect,
    install,
    mcp,
    publish,
    serve,
    tools,
    trees,
    usage,
    validate,
)
from skillgrove.cli.output import fail
from skillgrove.errors import SkillgroveError

Commands = dict[str, Callable[..., object]]


def build_app() -> App:
    app = App(
        name="skillgrove",
        help="Give AI agents the right skill and tools on demand, over MCP and REST.",
        version=__version__,
        config=Env("SKILLGROVE_", command=False),
        default_parameter=Parameter(negative=()),
        group_commands=Group("Options", sort_key=9),
    )
    tokens: Commands = {"create": accounts.create_token, "list": accounts.list_tokens, "revoke": accounts.revoke_token}
    users: Commands = {"add": accounts.add_user, "list": accounts.list_users, "set": accounts.set_user}
    waivers: Commands = {"add": admin.add_waiver, "list": admin.list_waivers, "remove": admin.remove_waiver}
    of_tools: Commands = {
        "status": tools.status,
        "list": tools.list_tools,
        "show": tools.show,
        "changes": tools.changes,
        "approve": tools.approve,
    }
    of_trees: Commands = {
        "push": trees.push,
        "list": trees.list_trees,
        "show": trees.show,
        "plan": trees.plan,
        "update": trees.update,
        "diff": trees.diff,
        "rollback": trees.rollback,
        "access": trees.access,
        "remove": trees.remove,
    }
    sections: dict[str, Commands] = {
        "Serve": {"serve": serve.serve, "mcp": mcp.mcp, "connect": connect.connect},
        "Find and install": {
            "list": browse.list_skills,
            "search": browse.search,
            "show": browse.show,
            "diff": browse.diff,
            "install": install.install,
            "uninstall": install.uninstall,
        },
        "Tools and models": {
            "tools": _register(App(help="Check upstream servers, list their tools, and approve changes."), of_tools),
            "models": tools.models,
        },
        "Publish": {
            "validate": validate.validate,
            "push": publish.push,
            "import": publish.import_skills,
            "tree": _register(App(help="Pin skills and tools into graphs, and manage those."), of_trees),
            "yank": publish.yank,
            "access": publish.access,
        },
        "Sign in": {
            "login": accounts.login,
            "logout": accounts.logout,
            "whoami": accounts.whoami,
            "token": _register(App(help="Make, list and revoke tokens."), tokens),
        },
        "Administer": {
            "user": _register(App(help="Add, list and change users."), users),
            "waiver": _register(App(help="Let scan findings pass, one exact file at a time."), waivers),
            "quarantine": admin.quarantine,
            "purge": admin.purge,
            "usage": usage.usage,
            "audit": admin.audit,
            "backup": backup.backup,
            "restore": backup.restore,
        },
    }
    for position, (title, commands) in enumerate(sections.items()):
        _register(app, commands, Group(title, sort_key=position))
    return app


def main() -> None:
    """Exit with 0 on success, 1 on failure, 2 for a wrong command line and 130 when interrupted."""
    try:
        build_app()(exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    except SkillgroveError as error:
        fail(error)
    except UnicodeEncodeError as error:
        message = f"{error.object[max(error.start - 40, 0) : error.end + 40]!a} cannot be written as {error.encoding}."
        fail(SkillgroveError("invalid_request", message, "Use UTF-8 in arguments, paths and the terminal."))
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        fail(SkillgroveError("system_error", str(error), "Check the path, its permissions and the free disk space."))


def _register(app: App, commands: Commands, group: Group | None = None) -> App:
    group = group or Group("Commands", sort_key=0)
    for position, (name, command) in enumerate(commands.items()):
        if isinstance(command, App):
            command.group, command.sort_key = group, position
            app.command(command, name=name)
        else:
            app.command(command, name=name, group=group, sort_key=position)
    return app
