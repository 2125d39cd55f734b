"""A package's Markdown as HTML that can do nothing.

Agents read all of the source, so a person who reviews a skill must see it too. HTML is shown as text, and so is what
Markdown usually hides: titles, the words for an image, definitions, a fence's remarks and a table's spare cells.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import nh3
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup, escape

from skillgrove.server.console import allowance
from skillgrove.server.console.wording import visible

MOST_CHARACTERS = 200_000
RASTER = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp"}

_OUTSIDE = re.compile(r"(?:https?://|mailto:)", re.IGNORECASE)
_HEADINGS = {f"h{level}" for level in range(2, 7)}
_TAGS = "a blockquote br code em hr img li ol p pre s small span strong table tbody td th thead tr ul"
_CLEANER = nh3.Cleaner(
    tags={*_TAGS.split(), *_HEADINGS},
    attributes={"a": {"href"}, "img": {"src", "alt"}, "ol": {"start"}} | {tag: {"id"} for tag in _HEADINGS},
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
)


@dataclass(frozen=True, slots=True)
class Place:
    """Where a document is in its package, and the addresses of the package's files."""

    path: str
    paths: frozenset[str]
    page: Callable[[str], str]
    raw: Callable[[str], str]

    def find(self, link: str) -> str | None:
        wanted = unquote(link.partition("#")[0])
        near = posixpath.normpath(posixpath.join(posixpath.dirname(self.path), wanted))
        return next((path for path in (near, posixpath.normpath(wanted)) if path in self.paths), None)


def render(text: str, place: Place) -> Markup | None:
    """None if it is too long or too intricate to render quickly and whole."""
    if len(text) > MOST_CHARACTERS:
        return None
    try:
        html = _PARSER.render(visible(text), {"place": place, "asides": [], "allowance": allowance.Allowance()})
    except allowance.ExhaustedError:
        return None
    return Markup(_CLEANER.clean(visible(html)))  # Entities and escapes in addresses may have spelt out more.


def _aside(*texts: object) -> str:
    words = " ".join(str(text) for text in texts if text)
    return words and f" <small>{escape(words)}</small>"


def _link(renderer: Any, tokens: Sequence[Token], at: int, options: Any, env: dict[str, Any]) -> str:
    """A link leads to a heading, a file of the package or another site, and never to another page of ours."""
    env["allowance"].spend_on(tokens[at], env["place"].path)
    link = str(tokens[at].attrs.pop("href"))
    if _OUTSIDE.match(link):
        tokens[at].attrs["href"] = link
    elif link.startswith("#"):
        tokens[at].attrs["href"] = f"#md-{link[1:].lower()}"
    elif path := env["place"].find(link):
        tokens[at].attrs["href"] = env["place"].page(path)
    unused = "href" not in tokens[at].attrs and f"({unquote(link)})"
    env["asides"].append(_aside(unused, tokens[at].attrs.pop("title", "")))
    return str(renderer.renderToken(tokens, at, options, env))


def _link_end(_: Any, tokens: Sequence[Token], at: int, options: Any, env: dict[str, Any]) -> str:
    return f"</a>{env['asides'].pop()}"


def _image(_: Any, tokens: Sequence[Token], at: int, options: Any, env: dict[str, Any]) -> str:
    env["allowance"].spend_on(tokens[at], env["place"].path)
    source, words, title = str(tokens[at].attrs["src"]), tokens[at].content, tokens[at].attrs.get("title")
    path = env["place"].find(source)
    if path and posixpath.splitext(path)[1].lower() in RASTER:
        address = env["place"].raw(path)
        return f'<img src="{escape(address)}" alt="{escape(words)}">{_aside(words, title)}'
    return f"<span>Image not loaded: {escape(words)} <code>{escape(unquote(source))}</code></span>{_aside(title)}"


def _heading(renderer: Any, tokens: Sequence[Token], at: int, options: Any, env: dict[str, Any]) -> str:
    token = tokens[at]
    token.tag = f"h{min(int(token.tag[1]) + 1, 6)}"  # The page has its own h1.
    if token.nesting == 1:
        token.attrs["id"] = "md-" + re.sub(r"[^\w -]", "", tokens[at + 1].content.lower()).replace(" ", "-")
    return str(renderer.renderToken(tokens, at, options, env))


def _definition(_: Any, tokens: Sequence[Token], at: int, options: Any, env: dict[str, Any]) -> str:
    """These are a common way to write a comment."""
    meta = tokens[at].meta
    label = f"[{meta['label']}]:"
    return f"<p>{_aside(label, unquote(meta['url']), meta['title'])}</p>"


def _fence(_: Any, tokens: Sequence[Token], at: int, options: Any, env: dict[str, Any]) -> str:
    return f"<pre>{_aside(tokens[at].info.strip()).lstrip()}<code>{escape(tokens[at].content)}</code></pre>"


def _keep_spare_cells(state: StateCore) -> None:
    """Those beyond a table's last column join the last cell."""
    lines, rest = state.src.split("\n"), ""
    for at, token in enumerate(state.tokens):
        if token.type == "tr_open" and token.map:
            rest = lines[token.map[0]].replace("\\|", "|")
        elif token.type == "inline" and rest and token.content:
            rest = rest.partition(token.content)[2]
        elif token.type == "tr_close" and rest.strip("| \t"):
            state.tokens[at - 2].content += rest.rstrip("| \t")


_PARSER = MarkdownIt("commonmark", {"html": False, "inline_definitions": True}).enable(["table", "strikethrough"])
allowance.enforce(_PARSER)
_PARSER.core.ruler.after("block", "spare_cells", _keep_spare_cells)
_PARSER.add_render_rule("link_open", _link)
_PARSER.add_render_rule("link_close", _link_end)
_PARSER.add_render_rule("fence", _fence)
_PARSER.add_render_rule("image", _image)
_PARSER.add_render_rule("heading_open", _heading)
_PARSER.add_render_rule("heading_close", _heading)
_PARSER.add_render_rule("definition", _definition)
