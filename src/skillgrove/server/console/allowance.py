"""Bounds on the work of rendering Markdown, since a short text can ask for a great deal.

A table fills in its missing cells, and each use of a link's definition repeats the address.
"""

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

_MOST_STEPS, _MOST_TOKENS, _LETTERS_PER_STEP = 100_000, 40_000, 10


class ExhaustedError(Exception):
    pass


class Allowance:
    """It goes in the parser's environment, under "allowance"."""

    def __init__(self) -> None:
        self._steps = _MOST_STEPS

    def spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise ExhaustedError

    def spend_on(self, link: Token, relative_to: str) -> None:
        self.spend((len(relative_to) + sum(len(str(value)) for value in link.attrs.values())) // _LETTERS_PER_STEP)


def enforce(parser: MarkdownIt) -> None:
    # A table asks the rules that may end a quotation at each of its rows.
    parser.block.ruler.before("table", "allowance", _before_block, {"alt": ["blockquote"]})
    parser.inline.ruler.before("text", "allowance", _before_inline)


def _before_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A list opens two levels, and the parser silently drops whatever is nested too deeply."""
    if len(state.tokens) > _MOST_TOKENS or state.level + 2 >= state.md.options["maxNesting"]:
        raise ExhaustedError
    return False


def _before_inline(state: StateInline, silent: bool) -> bool:
    state.env["allowance"].spend(1)
    return False
