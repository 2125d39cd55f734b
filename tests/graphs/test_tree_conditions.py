"""Conditions: what they mean on JSON, and the bounds that keep them cheap."""

import subprocess
import sys
from functools import reduce

import pytest

from skillgrove.graphs.conditions import ConditionError, Evaluator, compile_condition

DEEP = reduce(lambda inner, _: [inner], range(100_000), [])


def holds(condition, output):
    return Evaluator().holds(compile_condition(condition), output)


@pytest.mark.parametrize(
    ("condition", "output", "expected"),
    [
        ("output.n == 3.0 && output.n > 2.5 && output.n in [3.0]", {"n": 3}, True),
        ("output.n == 3 && output.n < 4", {"n": 3.0}, True),
        ("output.n > 1", {"n": 10**30}, True),
        ("output.n < 1", {"n": -(10**400)}, True),
        ("output.s == 'high'", {"s": None}, False),
        ("has(output.s) && output.s == 'high'", {}, False),
        ("size(output.s) == 1", {"s": "é"}, True),
        ("output['odd-key'] && 'a' in output", {"odd-key": True, "a": 1}, True),
        ("output.size() == 2 && output.a == 1", {"a": 1, "b": 2}, True),
        ("output == 'yes'", "yes", True),
        ("output", False, False),
        ("true", None, True),
        ("output.l.exists(x, x > output.n) && output.l.all(x, x in (output.l))", {"l": [1, 5], "n": 2}, True),
        (r"output.s.matches(r'(?i)^inc-\d+$')", {"s": "INC-12"}, True),
        ("output.s == 'a.map(x, {`' // b.map(", {"s": "a.map(x, {`"}, True),
        ("timestamp(output.t) < timestamp('2027-01-01T00:00:00Z')", {"t": "2026-03-08T11:30:00+01:00"}, True),
        ("output.ok", {"ok": True, "unread": [DEEP, "x" * 4_000_000, "\0"]}, True),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_meaning(condition, output, expected):
    assert holds(condition, output) is expected


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("(" * 500 + "true" + ")" * 500, "nested"),
        ("output" + ".a" * 500, "nested"),
        ("output.l.all(a, output.l.all(b, true))", "inside a loop"),
        ("output.l.all(a, ')' == a || output.l.all // c\n (b, true))", "inside a loop"),
        ("output.l.map(x, x + x) == []", "no function 'map'"),
        (r"r'\' == ''", "backslash"),
        ("{1.5: 0}", "map key"),
        ("output.l.filter(x, true) == []", "no function 'filter'"),
        ("timestamp(output.t).getHours('Europe/Berlin') > 9", "no function 'getHours'"),
        ("google.protobuf.BoolValue{value: true}", "message"),
        ("output.l.exists(x, x.matches('a'))", "inside a loop"),
        ("output.s.matches(output.p)", "plain pattern"),
        ("matches('a', output.p)", "plain pattern"),
        ("output.s.matches('(')", "missing"),
        ("output.s.matches('[ab]{900}')", "too large"),
        (r"output.s.matches(r'\PL{0}')", "too large"),
        ("1 / 0 > 0", "zero"),
    ],
    ids=lambda value: value[:40],
)
def test_refused_without_an_output(condition, words):
    with pytest.raises(ConditionError, match=words):
        compile_condition(condition).never_holds()


@pytest.mark.parametrize(
    ("condition", "output", "words"),
    [
        ("output.a == 1", None, "no output"),
        ("output.a == 1", "text", "not an object"),
        ("output.a == 1", {"b": 1}, "no key 'a'"),
        ("output.a.b == 1", {"a": {}}, "no key 'b'"),
        ("output.a > 1", {"a": "2"}, "wrong type"),
        ("output.a", {"a": "yes"}, "not true or false"),
        ("output.a == 'x'", {"a": "x\0y"}, "U\\+0000"),
        ("output.a == 'x'", {"a": "\ud800"}, "surrogate"),
        ("output.a == []", {"a": DEEP}, "nested"),
        ("output.a == 'x'", {"a": "x" * 4_000_000}, "too much output"),
        ("output.a.all(x, x == 0)", {"a": [0] * 10_001}, "10,000"),
        ("output.a.all(x, x in output.a)", {"a": [0] * 5000}, "too much work"),
        ("output.a.contains(output.b)", {"a": "a" * 400_000, "b": "a" * 200_000 + "b"}, "too much work"),
        ("output.a.matches('a[ab]{200}c')", {"a": "ab" * 400_000}, "too much work"),
        ("size(" + "+".join(["output.a"] * 20) + ") > 0", {"a": "a" * 900_000}, "too much work"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_never_a_silent_false(condition, output, words):
    with pytest.raises(ConditionError, match=words):
        holds(condition, output)


def test_the_conditions_of_one_request_share_a_budget():
    evaluator, condition, output = Evaluator(), compile_condition("output.a != ''"), {"a": "x" * 600_000}
    assert evaluator.holds(condition, output)
    with pytest.raises(ConditionError, match="too much"):
        evaluator.holds(condition, output)


def test_the_library_loads_only_when_a_condition_is_met():
    program = "import sys, skillgrove.graphs.reading, skillgrove.graphs.graph; print(*sys.modules)"
    assert "cel_expr_python" not in subprocess.check_output([sys.executable, "-c", program], text=True).split()


def test_a_bad_escape_before_a_wide_character_is_an_ordinary_fault():
    with pytest.raises(ConditionError, match="Illegal escape"):
        compile_condition("output.folder == 'C:\\Übung'")
