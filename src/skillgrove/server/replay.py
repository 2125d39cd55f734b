"""Encoded answers, kept for the next caller who asks the same thing with the same clearance."""

from collections.abc import Hashable
from dataclasses import dataclass

from cachetools import LRUCache
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillgrove.access import policy
from skillgrove.access.policy import Actor
from skillgrove.delivery.library import Library

Headers = list[tuple[bytes, bytes]]
_ENTRY_OVERHEAD = 2048
MAX_QUESTION_BYTES = 1024
"""Longer questions are not kept, so that their keys fit the overhead that each entry is charged."""


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: Headers
    body: bytes

    async def send(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status, "headers": self.headers.copy()})
        await send({"type": "http.response.body", "body": self.body})


class Replay:
    """Callers are authenticated afresh on every request; only the work after that is saved."""

    def __init__(self, library: Library, max_bytes: int) -> None:
        self._library = library
        self._generation = library.generation
        self._answers: LRUCache[Hashable, Answer] = LRUCache(max_bytes, _weight)

    def key(self, actor: Actor, question: Hashable) -> Hashable:
        """Take it before computing an answer: one that is overtaken by an edit is then filed under the past."""
        if (generation := self._library.generation) != self._generation:
            self._generation, self._answers = generation, LRUCache(self._answers.maxsize, _weight)
        return generation, policy.clearance(actor), question

    def get(self, key: Hashable) -> Answer | None:
        return self._answers.get(key)

    def put(self, key: Hashable, answer: Answer) -> None:
        if _weight(answer) <= self._answers.maxsize // 4:
            self._answers[key] = answer


async def capture(app: ASGIApp, scope: Scope, receive: Receive) -> Answer:
    """Run an application whose answer is not a stream."""
    messages: list[Message] = []

    async def keep(message: Message) -> None:
        messages.append(message)

    await app(scope, receive, keep)
    start, *rest = messages
    return Answer(start["status"], list(start["headers"]), b"".join(part.get("body", b"") for part in rest))


def _weight(answer: Answer) -> int:
    return len(answer.body) + _ENTRY_OVERHEAD
