"""Reading a request's body, up to a limit."""

from starlette.types import Message, Receive, Scope

from skillgrove.errors import SkillgroveError
from skillgrove.server.web.caller import caller_of


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    parts: list[bytes] = []
    size = 0
    if int(caller_of(scope).headers.get(b"content-length", 0)) <= limit:
        while size <= limit:
            message = await receive()
            if message["type"] == "http.disconnect":
                cause = "The connection closed before the request ended."
                raise SkillgroveError("invalid_request", cause, "Send it again.")
            parts.append(message["body"])
            size += len(parts[-1])
            if size <= limit and not message.get("more_body"):
                return b"".join(parts)
    problem = f"The request is over the limit of {limit:,} bytes."
    raise SkillgroveError("request_too_large", problem, "Send less, or start the server with higher limits.")


def again(body: bytes, receive: Receive) -> Receive:
    """For handing on a request whose body has been read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again
