"""What keeps a condition cheap and harmless. The CEL library has no cost limit, and deep data overflows its stack.

A condition's text is held to a part of the language whose cost has a simple upper bound. That bound is then charged
to a budget before the library sees any output.
"""

import re
from dataclasses import dataclass
from typing import Any

from skillgrove.graphs.spelling import suggest

LOOPS = ("exists", "all", "exists_one")
# Left out: `map` can double a value at each call, `filter` takes quadratic time, and a time zone is read from a file.
FUNCTIONS = (
    *("has", "size", "contains", "startsWith", "endsWith", "matches", *LOOPS),
    *("int", "double", "string", "bool", "type", "timestamp", "duration"),
)
MAX_DEPTH = 32
MAX_READ = 1_000_000
"""The size of all that one request's conditions read: 1 for each character, and `_VALUE_SIZE` for each value."""
MAX_WORK = 50_000_000
_VALUE_SIZE = 32
_SEARCH_STEPS = 500
_MAX_PATTERN_STEPS = 500
_MAX_PATTERN_LENGTH = 128
_PATTERN_COMPILE_SIZE = 2000

_TOKEN = re.compile(
    r"""//[^\n]*
    | (?:[bB]?[rR]|[rR][bB])(?:'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*")
    | [bB]?(?:'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*")
    | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
# The library cuts text short at a zero, and cannot take half of a surrogate pair.
_UNREADABLE = re.compile("[\0\ud800-\udfff]")
_SHORTER = rf"Use up to {_MAX_PATTERN_LENGTH} characters, with small counts in repeats and no `\p` class."
_SMALLER = "Report less in the fields that conditions read, such as a verdict in place of the whole text."


class ConditionError(Exception):
    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.fix = fix


@dataclass(frozen=True, slots=True)
class Outline:
    reads: int
    """How often it names `output`."""
    fields: tuple[str, ...] | None
    """The top-level keys that it reads, or None if it may read any."""
    steps: int
    """At most this many passes over what it reads."""
    overhead: int
    """The size that it has with no data at all."""
    rereads: bool
    """Whether a loop reads `output` anew for each item."""


def outline(text: str) -> Outline:
    tokens = [token for token in _TOKEN.findall(text) if not token.startswith("//")]
    steps, overhead, fields, rereads = len(tokens), len(text), [], False
    depth, loop_depth = 0, None
    padded = ["", *tokens, "", "", ""]
    for at, token in enumerate(tokens):
        previous, _, following, second, third = padded[at : at + 5]
        depth += (token == "(") - (token == ")")
        if token == ")" and depth == loop_depth:
            loop_depth = None
        if token == "`" or (token.isidentifier() and token != "in" and following == "{"):
            raise ConditionError("it uses backticks or builds a message", "Write an odd key as `output['odd-key']`.")
        # Parsers disagree on where such a text ends, so the library might see code where this sees text.
        if re.match("[bB]?[rR][bB]?['\"]", token) and token.rstrip("'\"").endswith("\\"):
            raise ConditionError("a raw text ends in a backslash", "Leave out the `r`, and double the backslash.")
        if token == "output":
            fields.append(second if following == "." and second.isidentifier() and third != "(" else "")
            rereads |= loop_depth is not None
        if not token.isidentifier() or token in ("in", "and", "or") or following != "(":
            continue
        if token not in FUNCTIONS:
            raise ConditionError(f"there is no function {token[:80]!r} here", suggest(token, FUNCTIONS))
        # The library compiles a pattern anew for each item.
        if token in (*LOOPS, "matches") and loop_depth is not None:
            raise ConditionError(f"it has `{token}` inside a loop", "Have the skill report the answer as a field.")
        if token in LOOPS:
            loop_depth = depth
        if token == "contains" and not (second.endswith(("'", '"')) and third == ")"):
            steps += _SEARCH_STEPS  # Looking for one long text in another can take quadratic time.
        if token == "matches":
            steps += _pattern_steps(second if previous == "." and third == ")" else "")
            overhead += _PATTERN_COMPILE_SIZE
    if "+" in tokens:
        steps *= max(len(fields), 1)  # Joining a list or a text to itself makes it that much longer.
    return Outline(len(fields), tuple(dict.fromkeys(fields)) if all(fields) else None, steps, overhead, rereads)


def _pattern_steps(literal: str) -> int:
    import re2  # type: ignore[import-untyped]

    # With no escapes to undo, the pattern measured here is exactly the one that will run.
    written = re.fullmatch(r"""[rR]'([^']*)'|[rR]"([^"]*)"|'([^'\\]*)'|"([^"\\]*)\"""", literal)
    if not written:
        fix = r"Write the pattern out, with `r` before it if it has a backslash: `output.id.matches(r'^\d+$')`."
        raise ConditionError("`matches` needs one plain pattern", fix)
    pattern = written[written.lastindex or 0]
    # Unicode classes are slow to parse, even where they add nothing to the program.
    if len(pattern) > _MAX_PATTERN_LENGTH or "\\p" in pattern.lower():
        raise ConditionError("its pattern is too large", _SHORTER)
    options = re2.Options()
    options.log_errors, options.max_mem = False, 64 * 1024
    try:
        steps = int(re2.compile(pattern, options).programsize)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")[:80]
        raise ConditionError(f"its pattern cannot be compiled ({reason})", "Write a short RE2 pattern.") from error
    if steps > _MAX_PATTERN_STEPS:
        raise ConditionError("its pattern is too large", _SHORTER)
    return steps


class Budget:
    def __init__(self) -> None:
        self._read = 0
        self._work = 0
        self._values = 0

    def admit(self, shape: Outline, output: Any) -> object:
        """The part of `output` that a condition reads, in a form that is safe to hand to the library."""
        if shape.fields is not None:
            output = {field: output[field] for field in shape.fields if field in output}
        read, values = self._read, self._values
        copy = self._copy(output, MAX_DEPTH)
        size, items = self._read - read + shape.overhead, self._values - values + shape.steps
        self._work += shape.steps * size * (items if shape.rereads else 1)
        if self._work > MAX_WORK:
            raise ConditionError("it would take too much work on this output", _SMALLER)
        return copy

    def _copy(self, value: object, depth: int) -> object:
        self._values += 1
        self._read += _VALUE_SIZE + (len(value) if isinstance(value, str) else 0)
        if self._read > MAX_READ:
            raise ConditionError("the conditions read too much output", _SMALLER)
        if isinstance(value, str) and _UNREADABLE.search(value):
            raise ConditionError("the output holds U+0000 or a lone surrogate", "Leave that character out.")
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            return float(value) if value.bit_length() < 1024 else float("inf") if value > 0 else float("-inf")
        if isinstance(value, list | dict) and depth == 0:
            raise ConditionError(f"the output is nested more than {MAX_DEPTH} deep", "Flatten it.")
        if isinstance(value, list):
            return [self._copy(item, depth - 1) for item in value]
        if isinstance(value, dict):
            return {self._copy(key, 0): self._copy(item, depth - 1) for key, item in value.items()}
        return value
