"""Reading a request's body, up to a limit."""

from starlette.types import Message, Receive, Scope

from skillgrove.errors import SkillgroveError
from skillgrove.server.gate import caller_of


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    parts, size, more = [], 0, True
    declared = int(caller_of(scope).headers.get(b"content-length", 0))
    while more and max(declared, size) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise SkillgroveError(
                "invalid_request", "The connection closed before the request ended.", "Send it again."
            )
        parts.append(message.get("body", b""))
        size, more = size + len(parts[-1]), message.get("more_body", False)
    if max(declared, size) > limit:
        problem = f"The request is over the limit of {limit:,} bytes."
        raise SkillgroveError("request_too_large", problem, "Send less, or start the server with higher limits.")
    return b"".join(parts)


def again(body: bytes, receive: Receive) -> Receive:
    """For handing on a request whose body has been read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again
