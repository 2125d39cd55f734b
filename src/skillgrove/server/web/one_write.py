"""uvicorn's HTTP protocol, but with an answer's head and body in one write.

Each write is a system call and wakes the client, which costs more than all that we do for a repeated read.
"""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_HELD = b"HTTP/1.1 200 "
# Joining copies, which past this size costs more than a second write.
_MOST_JOINED = 64 * 1024


class OneWriteProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        joining: Any = _Joining(transport)
        self.transport = joining

    def on_response_complete(self) -> None:
        self.transport.write(b"")  # An answer to HEAD has no body to send its head with.
        super().on_response_complete()


class _Joining:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        head, self._head = self._head, b""
        if not head and data.startswith(_HELD):
            self._head = data
        elif len(data) > _MOST_JOINED:
            self._transport.writelines((head, data))
        elif head or data:
            self._transport.write(head + data)

    def close(self) -> None:
        self.write(b"")
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
