"""A typed client for a server's REST API."""

from typing import TypeVar
from urllib.parse import quote

import httpx2
import msgspec

from skillgrove.client import logins
from skillgrove.errors import SkillgroveError

_T = TypeVar("_T")


class SkillSummary(msgspec.Struct):
    name: str
    description: str
    surfaces: list[str]
    tools: list[str]
    models: dict[str, str]
    resources: list[str]
    version: int
    checksum: str


class SkillText(msgspec.Struct, omit_defaults=True):
    name: str
    version: int
    checksum: str
    resources: list[str]
    tools: list[str]
    models: dict[str, str]
    body: str | None = None
    resource: str | None = None
    content: str | None = None


class _SkillList(msgspec.Struct):
    data: list[SkillSummary]


class _Problem(msgspec.Struct):
    code: str
    detail: str
    hint: str


class Client:
    def __init__(self, url: str | None, token: str | None) -> None:
        """Without a URL, the server last started here. A saved token goes only to the server it was saved for."""
        saved = logins.load() if not (url and token) else logins.Logins()
        if not (url := url or saved.local):
            hint = "Start one with `skillgrove serve DIR`, or give --url or SKILLGROVE_URL."
            raise SkillgroveError("no_server", "No server has been started on this machine.", hint)
        url = url.strip().partition("?")[0].rstrip("/").removesuffix("/mcp")
        self._url = url if "://" in url else f"http://{url}"
        self._token = token or saved.tokens.get(self._url.replace("://localhost:", "://127.0.0.1:"))

    def skills(self, *, query: str = "", surface: str = "", limit: int | None = None) -> list[SkillSummary]:
        return self._get("/v1/skills", _SkillList, q=query, surface=surface, limit=limit).data

    def skill(self, name: str, resource: str = "") -> SkillText:
        return self._get(f"/v1/skills/{quote(name, safe='')}", SkillText, resource=resource)

    def _get(self, path: str, shape: type[_T], **params: str | int | None) -> _T:
        headers = {b"authorization": f"Bearer {self._token.strip()}".encode()} if self._token else {}
        # A proxy from the environment cannot reach this machine's loopback, and must not see its token.
        is_local = self._url.startswith(("http://127.", "http://localhost:", "http://[::1]"))
        try:
            given = {name: value for name, value in params.items() if value}
            response = httpx2.get(self._url + path, params=given, headers=headers, timeout=60, trust_env=not is_local)
        except httpx2.LocalProtocolError as error:  # Its message would repeat the token.
            raise SkillgroveError("invalid_token", "The token holds a line break.", "Copy it again.") from error
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            hint = "Check that the server is running, and --url or SKILLGROVE_URL."
            raise SkillgroveError("unreachable", f"Cannot reach {self._url}: {error}.", hint) from error
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=shape)
            problem = msgspec.json.decode(response.content, type=_Problem)
        except ValueError as error:
            message = f"{self._url} answered {response.status_code}, and not as a Skillgrove server would."
            raise SkillgroveError("bad_answer", message, "Check --url or SKILLGROVE_URL.") from error
        raise SkillgroveError(problem.code, problem.detail, problem.hint)
