"""What every HTTP request passes first: the Host and Origin checks, then its token."""

import asyncio
from dataclasses import dataclass

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from skillgrove.access.authentication import Authenticator
from skillgrove.access.policy import Actor
from skillgrove.errors import SkillgroveError
from skillgrove.server.hosts import HostRules
from skillgrove.server.problems import problem

_CALLER = "skillgrove.caller"


@dataclass(slots=True)
class Caller:
    actor: Actor
    headers: dict[bytes, bytes]
    """Repeated headers are joined with commas, so a second copy cannot slip past a check of the first."""


def caller_of(scope: Scope) -> Caller:
    caller: Caller = scope[_CALLER]
    return caller


def actor_of(request: Request) -> Actor:
    return caller_of(request.scope).actor


class Readiness:
    """Whether the first import is done."""

    def __init__(self) -> None:
        self.ready = False
        self._settled = asyncio.Event()

    def settle(self, *, ready: bool) -> None:
        self.ready = ready
        self._settled.set()

    def require(self) -> None:
        if not self.ready:
            raise SkillgroveError("not_ready", "The served folders have not been imported yet.", "Ask again shortly.")

    async def wait(self) -> None:
        await self._settled.wait()
        self.require()


class Gate:
    def __init__(self, app: ASGIApp, hosts: HostRules, authenticator: Authenticator, readiness: Readiness) -> None:
        self._app = app
        self._hosts = hosts
        self._authenticator = authenticator
        self._readiness = readiness

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        if len(headers) < len(scope["headers"]):
            headers = {}
            for name, value in scope["headers"]:
                headers[name] = headers[name] + b", " + value if name in headers else value
        try:
            origin = headers.get(b"origin")
            self._hosts.check(headers.get(b"host", b"").decode("latin-1"), origin.decode("latin-1") if origin else None)
            scope[_CALLER] = Caller(self._identify(headers), headers)
            # Half a library would look like a whole one, so early callers wait for the first import.
            if not self._readiness.ready and scope["path"] not in ("/healthz", "/readyz"):
                await self._readiness.wait()
            await self._app(scope, receive, send)
        except SkillgroveError as error:
            await problem(error)(scope, receive, send)

    def _identify(self, headers: dict[bytes, bytes]) -> Actor:
        api_key = headers.get(b"x-api-key")
        actor = self._authenticator.identify(None if api_key is None else api_key.decode("latin-1").strip())
        if (authorization := headers.get(b"authorization")) is None:
            return actor
        scheme, _, token = authorization.decode("latin-1").partition(" ")
        if scheme.lower() == "bearer":
            return self._authenticator.identify(token.strip())
        if api_key is None:  # With a key, another scheme is some proxy's business.
            hint = "Send `Authorization: Bearer TOKEN`, or the token alone in `x-api-key`."
            raise SkillgroveError("invalid_token", "The Authorization header does not start with `Bearer`.", hint)
        return actor
