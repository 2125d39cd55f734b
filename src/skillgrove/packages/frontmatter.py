"""The YAML header of a SKILL.md: parsing it, mending its syntax, and changing single fields in place."""

import json
import re

from skillgrove.limits import PackageLimits
from skillgrove.packages import yaml12
from skillgrove.packages.findings import Finding, RefusalError, excerpt, repair
from skillgrove.packages.yaml12 import Node, YamlError

# Each repair parses the header again, so this bound keeps the work linear.
_MAX_REPAIRS = 32
_MAX_CONTINUATION_LINES = 200

# What stands before a value. Only a description is known to be text even when it starts on the next line.
_LEAD = re.compile(r" *+(?:(?:- +)?\w[\w.-]*+ *:[ \t]+|- +)(?=\S)|description:[ \t]*$")
_KNOWN_FIELD = re.compile(
    r" *(?:name|license|compatibility|metadata|surfaces|tools|models?|hooks|version|[a-z]+(?:[-_][a-z]+)+):(?: |$)"
)
_TIGHT_KEY = re.compile(r"([A-Za-z][\w-]*+)(?::(?![ \t]|//|$)|\uff1a)\s*")
_BLOCK_SCALAR = re.compile(r"[|>][-+\d]{0,2}[ \t]*(?:#.*)?")
_NEEDS_ESCAPE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_FIXES = {
    "invalid_yaml": "Write each field as `key: value`, indent continued lines with spaces, and put text in quotes.",
    "yaml_alias_or_tag": "Write the value out in full, or put it in quotes if it is text.",
    "duplicate_key": "Keep one of the two.",
    "control_character": "Delete that character.",
    "frontmatter_too_deep": "Flatten it to the depth that --max-frontmatter-depth allows.",
}


def quote(text: str) -> str:
    """A YAML scalar that every parser reads as exactly `text`."""
    return _NEEDS_ESCAPE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))


class Frontmatter:
    """A header under repair. Lines are reported as they stand in the author's file, whatever was edited above."""

    def __init__(self, lines: list[str], first_line: int, limits: PackageLimits, findings: list[Finding]) -> None:
        self._lines = lines
        self._origins = list(range(first_line, first_line + len(lines)))
        self._limits = limits
        self._findings = findings
        self._root = self._parse_mending()
        self._join_unindented_quotes()

    @property
    def text(self) -> str:
        return "".join(line + "\n" for line in self._lines)

    @property
    def fields(self) -> dict[str, Node]:
        return {key: node for key, (_, node) in self._members.items()}

    def line(self, node: Node) -> int:
        return self._origin(node.start[0])

    def line_of(self, key: str) -> int:
        return self.line(self._members[key][0]) if key in self._members else 1

    def source(self, node: Node) -> str:
        """A value's own characters, on one line."""
        (first, start), (last, end) = node.start, node.end
        lines = [*self._lines, ""][first : last + 1]
        lines[-1] = lines[-1][:end]
        lines[0] = lines[0][start:]
        return _fold(lines)

    def text_after(self, node: Node) -> str:
        """What follows a value on its last line."""
        line, column = node.end
        return self._lines[line][column:] if line < len(self._lines) else ""

    def set(self, key: str, scalar: str, *, keep_comment: bool = True) -> None:
        """Give a top-level field a value, which is written in YAML. A new `name` goes first, other keys after it."""
        if self._root and not self._root.bare:
            self._spell_out()
        written_key = key if re.fullmatch(r"[a-z][\w-]*", key) else quote(key)
        entry = " " * (self._root.start[1] if self._root else 0) + f"{written_key}: {scalar}"
        if key in self._members:
            name, node = self._members[key]
            comment = self.text_after(node) if keep_comment and node.end[1] else ""
            self._replace(name.start[0], _line_after(node), [entry + comment])
        else:
            at = _line_after(self._members["name"][1]) if "name" in self._members else 0
            self._replace(at, at, [entry])
        self._root = self._parse_mending()

    @property
    def _members(self) -> dict[str, tuple[Node, Node]]:
        return (self._root and self._root.members) or {}

    def _origin(self, index: int) -> int:
        return self._origins[min(index, len(self._origins) - 1)] if self._origins else 1

    def _replace(self, start: int, stop: int, lines: list[str]) -> None:
        self._origins[start:stop] = [self._origin(start)] * len(lines)
        self._lines[start:stop] = lines

    def _spell_out(self) -> None:
        """Turn a header in braces into one line a field, so that a field can be replaced."""
        lines = [f"{quote(key)}: {_flow(node.value)}" for key, node in self.fields.items()]
        self._replace(0, len(self._lines), lines)
        self._root = self._parse_mending()

    def _join_unindented_quotes(self) -> None:
        """libyaml lets quoted text run on at the margin. YAML forbids it, and other hosts' parsers refuse it."""
        unindented = [
            (key, node, self.line(node))
            for key, node in self.fields.items()
            if isinstance(node.value, str)
            and any(line[:1].strip() for line in self._lines[node.start[0] + 1 : _line_after(node)])
        ]
        for key, node, line in unindented[:_MAX_REPAIRS]:
            message = "Quoted text ran on to a line that is not indented, so it was joined."
            self._findings.append(repair("value_quoted", line, message, "Indent the lines that continue it."))
            self.set(key, quote(node.value))

    def _parse_mending(self) -> Node | None:
        repairs = 0
        while True:
            try:
                return self._parse()
            except YamlError as error:
                repairs += 1
                if repairs > _MAX_REPAIRS or not self._mend(error):
                    message = f"The frontmatter cannot be read: {error}."
                    line = self._origin(error.lines[0])
                    raise RefusalError(error.code, message, _FIXES[error.code], line=line) from error

    def _parse(self) -> Node | None:
        text = self.text
        check_size(len(text.encode()), self._limits)
        root = yaml12.parse(text, self._limits.max_frontmatter_depth)
        if root and root.members is None:
            raise YamlError("invalid_yaml", "it is not a set of `key: value` fields", root.start[0])
        return root

    def _mend(self, error: YamlError) -> bool:
        if isinstance(error, yaml12.KeyNotTextError):
            return self._quote_key(error.key)
        if isinstance(error, yaml12.RepeatedFieldError):
            index = error.lines[0]
            self._report("field_repeated", index, "A field was written twice, so one was dropped.", "Delete this line.")
            self._replace(index, index + 1, [])
            return True
        if error.code != "invalid_yaml":
            return False
        suspects = [index for index in error.lines if index < len(self._lines)]
        return (
            any(self._untab(index) for index in suspects)
            or self._space_keys()
            or any(self._quote_value(index) for index in (*suspects[:1], *self._open_quotes(error.lines[0])))
        )

    def _quote_key(self, key: Node) -> bool:
        (index, start), (_, end) = key.start, key.end
        self._lines[index] = self._lines[index][:start] + quote(key.value) + self._lines[index][end:]
        message = f"Hosts would not read the key {excerpt(key.value)} as text, so it was quoted."
        self._report("key_quoted", index, message, "Put the key in double quotes.")
        return True

    def _open_quotes(self, before: int) -> list[int]:
        """A quote that is never closed runs on, and the parser stumbles only at some later line."""
        values = (
            (at, line[lead.end() :]) for at, line in enumerate(self._lines[:before]) if (lead := _LEAD.match(line))
        )
        return [at for at, value in values if value[:1] in ("'", '"') and value.count(value[0]) == 1][-1:]

    def _untab(self, index: int) -> bool:
        if not self._lines[index].startswith("\t"):
            return False
        self._lines[:] = [re.sub(r"^\t+", lambda tabs: "  " * len(tabs[0]), line) for line in self._lines]
        self._report("tab_indent", index, "Lines were indented with tabs, which YAML forbids.", "Indent with spaces.")
        return True

    def _space_keys(self) -> bool:
        for index, line in enumerate(self._lines):
            if tight := _TIGHT_KEY.match(line):
                self._lines[index] = f"{tight[1]}: {line[tight.end() :]}"
                message = f"The key {excerpt(tight[1])} was not followed by a colon and a space."
                self._report("key_spacing", index, message, f"Write `{tight[1][:80]}: ` before the value.")
                return True
        return False

    def _quote_value(self, index: int) -> bool:
        """Quote the value that holds line `index`, with the lines that continue it."""
        start = self._owner(index)
        if start is None or not (lead := _LEAD.match(self._lines[start])):
            return False
        stop = start + 1
        for at in range(start + 1, len(self._lines)):
            if self._lines[at].strip():
                if _indent(self._lines[at]) <= _key_column(lead[0]):
                    break
                stop = at + 1
        value = _fold([self._lines[start][lead.end() :], *self._lines[start + 1 : stop]])
        # A deeper `key: value` is a slip of indentation, and quoting would swallow that field.
        # Only a description has prose that looks like one, as in `Triggers: a, b`.
        field = _KNOWN_FIELD if "description" in lead[0] else _LEAD
        swallows_field = any(map(field.match, self._lines[start + 1 : stop]))
        if (
            swallows_field
            or not value
            or _is_quoted(value)
            or _BLOCK_SCALAR.fullmatch(self._lines[start][lead.end() :])
        ):
            return False
        message = f"The value {excerpt(value, 60)} is not valid YAML as written, so it was quoted."
        self._report("value_quoted", start, message, "Put the value in double quotes.")
        self._replace(start, stop, [f"{lead[0].rstrip()} {quote(value)}"])
        return True

    def _owner(self, index: int) -> int | None:
        """The outermost line, at or above `index`, whose value runs on to it."""
        owner, indent = None, _indent(self._lines[index]) + 1
        for at in range(index, max(index - _MAX_CONTINUATION_LINES, -1), -1):
            line = self._lines[at]
            if line.strip() and _indent(line) < indent:
                lead = _LEAD.match(line)
                if lead and not line.startswith("#", lead.end()) and (at == index or indent > _key_column(lead[0])):
                    owner = at
                indent = _indent(line)
        return owner

    def _report(self, code: str, index: int, message: str, fix: str) -> None:
        self._findings.append(repair(code, self._origin(index), message, fix))


def check_size(size: int, limits: PackageLimits) -> None:
    # Hosts count the opening `---` line too.
    if size + 4 > limits.max_frontmatter_bytes:
        message = f"The frontmatter is over the limit of {limits.max_frontmatter_bytes:,} bytes."
        raise RefusalError("frontmatter_too_large", message, "Move long text into the body.")


def _line_after(node: Node) -> int:
    line, column = node.end
    return line + 1 if column else line  # A block scalar ends at the start of the next line.


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _key_column(lead: str) -> int:
    return len(lead) - len(lead.lstrip(" -")) if ":" in lead else _indent(lead)


def _fold(lines: list[str]) -> str:
    return " ".join(filter(None, (line.strip() for line in lines)))


def _flow(value: object) -> str:
    return quote(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_quoted(value: str) -> bool:
    try:
        return value.startswith(("'", '"')) and yaml12.parse(value, max_depth=0) is not None
    except YamlError:
        return False
