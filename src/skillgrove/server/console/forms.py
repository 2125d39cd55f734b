"""Reading a posted form, once it is known to come from one of our own pages."""

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException
from starlette.requests import Request

from skillgrove.errors import SkillgroveError
from skillgrove.server.console.visit import Route, Visit
from skillgrove.server.web.bodies import again, read_body

_MOST_FIELDS = 2000


def form_key(session: str) -> str:
    """Every form carries it. It tells nothing of the session, and any replica can work it out."""
    return hmac.new(session.encode(), b"form", "sha256").hexdigest()


@asynccontextmanager
async def posted(visit: Visit, route: Route) -> AsyncIterator[FormData]:
    _require_own_page(visit)
    if route.needs_session and not visit.session:
        raise SkillgroveError("token_required", "You are not signed in, so nothing was changed.", "Sign in first.")
    most_bytes, most_files = route.admit(visit) if route.admit else (visit.service.setup.limits.max_request_bytes, 0)
    scope, receive = visit.request.scope, visit.request.receive
    request = Request(scope, again(await read_body(scope, receive, most_bytes), receive))
    try:
        form = await request.form(max_files=most_files, max_fields=_MOST_FIELDS, max_part_size=most_bytes)
    except MultiPartException as error:
        raise SkillgroveError("invalid_request", f"The form cannot be read. {error.message}", "Send less.") from error
    try:
        sent = str(form.get("form_key")).encode(errors="replace")
        if route.needs_session and not hmac.compare_digest(sent, form_key(visit.session or "").encode()):
            message = "The form is not from this session, so nothing was changed."
            raise SkillgroveError("forbidden", message, "Reload the page, and try again.")
        yield form
    finally:
        await form.close()


def _require_own_page(visit: Visit) -> None:
    """Stricter than the server's own check: a site that may call the API may not use a person's session."""
    headers = visit.request.headers
    own = (headers.get("host", "").lower(), urlsplit(visit.base_url).netloc)
    is_own_origin = "origin" not in headers or headers["origin"].lower().partition("://")[2] in own
    if not is_own_origin or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        hint = "Open the console, and use its own form."
        raise SkillgroveError("origin_not_allowed", "Another site sent this form, so nothing was changed.", hint)
