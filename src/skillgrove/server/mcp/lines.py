"""Standard input and output as the SDK's streams, with repeated reads answered before they reach it."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Protocol

import msgspec

from skillgrove.server.mcp.questions import Question, question_in, result_in

_DRAIN_SECONDS = 5
_NO_BATCHES = b'{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"Batches are not accepted."}}\n'


class Memory(Protocol):
    """Of encoded results."""

    def recall(self, question: Question | None) -> bytes | None:
        """Called for every line."""

    def expect(self, question: Question) -> Callable[[bytes], None]:
        """Called before the question is answered. It gives where to put the result."""


class _Envelope(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    params: "_Params | None" = None


class _Params(msgspec.Struct, rename="camel"):
    request_id: int | str | None = None


def _envelope(line: bytes) -> _Envelope:
    try:
        return msgspec.json.decode(line, type=_Envelope)
    except (ValueError, RecursionError):
        return _Envelope()  # The SDK answers it.


class Lines:
    """The SDK's own streams visit a thread pool three times a request, which costs more than answering it."""

    def __init__(self, memory: Memory | None, is_starting: Callable[[], bool]) -> None:
        self._memory = memory
        self._is_starting = is_starting
        self._unanswered: dict[int | str | None, Callable[[bytes], None] | None] = {}
        self._is_legacy = False

    async def __aiter__(self) -> AsyncIterator[str]:
        loop = asyncio.get_running_loop()
        lines: asyncio.Queue[bytes] = asyncio.Queue()

        def read() -> None:
            # A file of its own: a thread that is still inside `sys.stdin` would abort the interpreter's exit.
            with suppress(RuntimeError), open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
                try:
                    for line in stdin:
                        loop.call_soon_threadsafe(lines.put_nowait, line)
                finally:
                    loop.call_soon_threadsafe(lines.put_nowait, b"")

        threading.Thread(target=read, name="skillgrove-stdin", daemon=True).start()
        while line := await lines.get():
            if line.lstrip().startswith(b"["):  # The SDK would leave its sender waiting.
                _send(_NO_BATCHES)
                continue
            question = question_in(line, {})
            if self._memory and (kept := self._memory.recall(question)) and question:
                _send(question.reply(kept) + b"\n")
                continue
            self._note(_envelope(line), question)
            yield line.decode(errors="replace")
        # The SDK drops what is in flight when the input ends, but someone who pipes requests in wants the answers.
        deadline = loop.time() + _DRAIN_SECONDS
        while self._unanswered and loop.time() < deadline:
            await asyncio.sleep(0.01)
            if self._is_starting():
                deadline = loop.time() + _DRAIN_SECONDS

    def _note(self, message: _Envelope, question: Question | None) -> None:
        if message.method == "notifications/initialized":
            self._is_legacy = True
        elif message.method == "notifications/cancelled" and message.params:
            self._unanswered.pop(message.params.request_id, None)
        elif message.method not in (None, "subscriptions/listen") and message.id is not None:
            # A handshake changes the connection, and a reused id would leave it unclear which answer is whose.
            is_kept = message.method != "initialize" and message.id not in self._unanswered
            self._unanswered[message.id] = (
                self._memory.expect(question) if self._memory and question and is_kept else None
            )

    async def announce_tools(self) -> None:
        """A modern client hears of it on its subscription instead."""
        if self._is_legacy:
            await self.write('{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n')

    async def write(self, text: str) -> None:
        _send(line := text.encode())
        message = _envelope(line)
        keep = None if message.method else self._unanswered.pop(message.id, None)
        if keep and (result := result_in(line)):
            keep(result)

    async def flush(self) -> None:
        """Each write has done that."""


def _send(line: bytes) -> None:
    try:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # The client has gone, and its closing of our input will end us.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
