"""Whether this process should be sent requests."""

import asyncio

from skillgrove.errors import SkillgroveError

PROBES = ("/healthz", "/readyz")


class Readiness:
    def __init__(self) -> None:
        self.ready = False
        """Whether the first import is done."""
        self.draining = False
        self._settled = asyncio.Event()

    def settle(self, *, ready: bool) -> None:
        self.ready = ready
        self._settled.set()

    def require(self) -> None:
        if self.draining:
            raise SkillgroveError("not_ready", "The server is stopping.", "Ask another replica, or again shortly.")
        self._require_import()

    async def wait(self) -> None:
        await self._settled.wait()
        self._require_import()

    def _require_import(self) -> None:
        if not self.ready:
            raise SkillgroveError("not_ready", "The served folders have not been imported yet.", "Ask again shortly.")
