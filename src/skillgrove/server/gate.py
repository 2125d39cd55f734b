"""Turns each HTTP request's token into an actor."""

from starlette.types import ASGIApp, Receive, Scope, Send

from skillgrove.access.authentication import Authenticator
from skillgrove.errors import SkillgroveError
from skillgrove.server.caller import caller_of
from skillgrove.server.readiness import PROBES, Readiness
from skillgrove.server.throttle import Throttle


class Gate:
    def __init__(self, app: ASGIApp, authenticator: Authenticator, readiness: Readiness, throttle: Throttle) -> None:
        self._app = app
        self._authenticator = authenticator
        self._readiness = readiness
        self._throttle = throttle

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = caller_of(scope)
        try:
            for secret in caller.secrets():
                caller.actor = self._authenticator.recall(secret) or await self._authenticator.identify(secret)
        except SkillgroveError as error:
            if error.code == "invalid_token":
                self._throttle.charge(scope)
            raise
        if caller.actor.token is None:
            self._throttle.charge(scope)
        # Half a library would look like a whole one, so early callers wait for the first import.
        if not self._readiness.ready and scope["path"] not in PROBES:
            await self._readiness.wait()
        await self._app(scope, receive, send)
