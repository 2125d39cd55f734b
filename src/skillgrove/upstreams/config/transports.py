"""How an entry's server is reached: the program to start, or the address to call."""

import os
import re
import shlex
from urllib.parse import urlsplit

from skillgrove.upstreams.config import environment
from skillgrove.upstreams.config.fields import EntryError, Fields
from skillgrove.upstreams.config.secrets import Secrets
from skillgrove.upstreams.config.variables import Variables
from skillgrove.upstreams.entries import Http, Stdio

_KINDS = {"stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "remote": "http", "sse": "sse"}
_OAUTH = (
    "It signs in with OAuth, which Skillgrove does not do. Keep it in the client, or send a token in 'headers' instead."
)
_HELPER = "It gets its headers from a program, which Skillgrove does not run. Write them in 'headers', with ${NAME}."
_UNSUPPORTED = {
    **dict.fromkeys(("oauth", "auth", "oauth_resource", "scopes", "authProviderType"), _OAUTH),
    **dict.fromkeys(("headersHelper", "http_headers_helper"), _HELPER),
    "sandboxEnabled": "It runs in the editor's sandbox, which Skillgrove does not provide. Keep it in the editor.",
}
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_UNUSABLE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")


def read_transport(fields: Fields, variables: Variables, secrets: Secrets, default_cwd: str | None) -> Stdio | Http:
    for key, reason in _UNSUPPORTED.items():
        # Empty OAuth settings still ask for OAuth.
        if fields.raw.get(key) not in (None, False, "", [], {"enabled": False}):
            raise EntryError(reason)
    if fields.text("environment_id", "experimental_environment") not in ("", "local"):
        raise EntryError("It runs in a remote environment of the client's. Keep it in the client.")
    command, url = fields.text("command").strip(), fields.text("url", "serverUrl", "httpUrl").strip()
    written = re.sub(r"[-_]", "", fields.text("type", "transport", "transportType").lower())
    if written and written not in _KINDS:
        raise EntryError("Its transport is not one that Skillgrove speaks. Set 'type' to stdio, http or sse.")
    if not written and bool(command) == bool(url):
        raise EntryError("It needs either a 'command' or a 'url'. Give exactly one.")
    kind = _KINDS.get(written)
    if kind == "stdio" or (command and not kind):
        return _stdio(command, fields, variables, secrets, default_cwd)
    return _http(variables.expand(url), kind, fields, variables, secrets)


def _stdio(written: str, fields: Fields, variables: Variables, secrets: Secrets, default_cwd: str | None) -> Stdio:
    command, *args = _command_line(written, fields.words("args"))
    command, args = variables.expand_path(command), [variables.expand(word) for word in args]
    if not command:
        raise EntryError("It has no 'command'. Name the program that starts the server.")
    folder = fields.text("cwd")
    cwd = str(variables.workspace / variables.expand_path(folder)) if folder else default_cwd
    if os.path.dirname(command):
        # Windows would look for it from our folder, and other systems from the child's.
        command = os.path.join(cwd or variables.workspace, command)

    inherited = environment.inherited(variables.environ, everything=fields.flag("inherit_env", default=False))
    given = environment.given(fields, variables)
    env = {name: value for name, value in {**inherited, **given}.items() if value is not None}
    if any(map(_UNUSABLE.search, (command, *args, cwd or "", *env, *env.values()))):
        raise EntryError("Its command, arguments or environment hold a NUL or half a character. Remove it.")
    if any(not name or "=" in name for name in given):
        raise EntryError("A name in 'env' is empty or holds '='. Write the name and the value apart.")
    for name, value in inherited.items():
        secrets.add_credentials(name, value)
    secrets.add_values((name, value) for name, value in given.items() if value)
    secrets.add_arguments(args)
    return Stdio(command, tuple(args), env, cwd)


def _command_line(command: str, args: list[str]) -> list[str]:
    """Cursor takes a whole line as the command. A path with spaces in it is one word."""
    if args or not re.match(r"[\w.-]+\s", command):
        return [command, *args]
    try:
        return shlex.split(command)
    except ValueError:
        raise EntryError("Its 'command' has an unclosed quote. Put the arguments in 'args'.") from None


def _http(url: str, kind: str | None, fields: Fields, variables: Variables, secrets: Secrets) -> Http:
    if not _is_address(url):
        raise EntryError("Its 'url' is not a valid http:// or https:// address. Correct it.")
    headers = _headers(fields, variables)
    if not all(_HEADER_NAME.fullmatch(name) and re.fullmatch(r"[\t -~]*", value) for name, value in headers.items()):
        raise EntryError("A header has a name that is not one word, or a value that is not one line of ASCII. Fix it.")
    secrets.add_values(headers.items())
    secrets.add_credentials("url", url)
    return Http(url, headers, sse=kind == "sse" if kind else urlsplit(url).path.rstrip("/").endswith("/sse"))


def _headers(fields: Fields, variables: Variables) -> dict[str, str]:
    written = fields.table("headers") | fields.table("http_headers")
    pairs = [(name, variables.expand(value)) for name, value in written.items() if value is not None]
    for name, variable in fields.table("env_http_headers").items():
        # Codex sends such a header only when its variable has a value.
        if variable and variables.environ.get(variable, "").strip():
            pairs.append((name, variables.require(variable, "")))
    if variable := fields.text("bearer_token_env_var"):
        # People paste the token itself here, so a name is repeated only if it is spelled like one.
        if variable not in variables.environ and not re.fullmatch(r"[A-Z]+[0-9]*(_[A-Z0-9]+)*", variable):
            raise EntryError("'bearer_token_env_var' names no variable that is set. Give the name, not the token.")
        if not (token := variables.require(variable, "").strip()):
            raise EntryError(f"The variable {variable} is empty. Set it to the token where Skillgrove starts.")
        pairs.append(("Authorization", f"Bearer {token}"))
    return dict({name.lower(): (name, value.strip()) for name, value in pairs}.values())


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
