"""The environment of a stdio upstream. Ours may hold credentials that were never meant for it."""

import io
import re
from collections.abc import Mapping

from dotenv import dotenv_values

from skillgrove.upstreams.config.fields import EntryError, Fields
from skillgrove.upstreams.config.variables import Variables

_NEEDED = re.compile(
    r"""HOME|PATH|USER|LOGNAME|SHELL|TERM|TZ|LANG|LANGUAGE|LC_\w+|TMPDIR|TEMP|TMP|XDG_\w+|__CF_USER_TEXT_ENCODING
    |DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS
    |(HTTPS?|ALL|NO)_PROXY|NODE_USE_(ENV_PROXY|SYSTEM_CA)
    |SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|(NIX_SSL_CERT_FILE|GIT_SSL_CAINFO|DENO_CERT)
    |NPM_CONFIG_(REGISTRY|CACHE|PREFIX|USERCONFIG|CAFILE|(HTTPS_|NO)?PROXY|OFFLINE|PREFER_OFFLINE)
    |(YARN|YARN_NPM|BUN_CONFIG|COREPACK_NPM)_REGISTRY(_SERVER)?|YARN_CACHE_FOLDER|BUN_INSTALL(_CACHE_DIR)?|DENO_DIR
    |(PIP|UV)_((EXTRA_)?INDEX_URL|(DEFAULT_)?INDEX|FIND_LINKS|CACHE_DIR|CONFIG_FILE|CERT|(TRUSTED|INSECURE)_HOST)
    |UV_(NATIVE_TLS|SYSTEM_CERTS|OFFLINE|TOOL_DIR|PYTHON_INSTALL_(DIR|MIRROR))
    |(PIPX|PNPM|COREPACK|VOLTA|CARGO|RUSTUP|JAVA)_HOME|(NVM|ASDF|ASDF_DATA|MISE_DATA)_DIR|(PYENV|DOTNET)_ROOT
    |GO(PATH|ROOT|PROXY|CACHE|MODCACHE)|DOCKER_(HOST|CONTEXT|CONFIG)
    |(LOCAL)?APPDATA|HOME(DRIVE|PATH)|USER(NAME|PROFILE|DOMAIN)|SYSTEM(DRIVE|ROOT)|WINDIR|COMSPEC|PATHEXT
    |PROGRAM(DATA|W6432|FILES(\(X86\))?)|PROCESSOR_ARCHITECTURE""",
    re.VERBOSE | re.IGNORECASE,
)


def inherited(environ: Mapping[str, str], *, everything: bool) -> dict[str, str]:
    return {
        name: value
        for name, value in environ.items()
        if not name.upper().startswith("SKILLGROVE_") and (everything or _NEEDED.fullmatch(name))
    }


def given(fields: Fields, variables: Variables) -> dict[str, str | None]:
    """What the entry itself sets. None removes a variable, as in VS Code."""
    forwarded = {name: variables.environ[name] for name in forwarded_names(fields) if name in variables.environ}
    written = {name: value and variables.expand(value) for name, value in fields.table("env").items()}
    return {**forwarded, **_from_file(fields.text("envFile"), variables), **written}


def forwarded_names(fields: Fields) -> list[str]:
    """Codex's `env_vars`: each is a name, or a table with a name."""
    names = [item.get("name") if isinstance(item, dict) else item for item in fields.items("env_vars")]
    return Fields({"env_vars": names}).words("env_vars")


def _from_file(written: str, variables: Variables) -> dict[str, str]:
    if not written:
        return {}
    try:
        text = (variables.workspace / variables.expand_path(written)).read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise EntryError(f"Its 'envFile' cannot be read: {cause}. Correct the file or its path.") from None
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}
