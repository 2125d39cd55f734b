"""Conditions in CEL. This is the only module that knows the library, and it loads it on first use."""

import re
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

from skillgrove.graphs.condition_limits import Budget, ConditionError, Outline, outline
from skillgrove.packages.findings import excerpt

__all__ = ["Condition", "ConditionError", "Evaluator", "compile_condition"]

# The library plans an expression when it is first evaluated, and does not promise that threads may share one.
_LOCK = threading.Lock()
# A report can quote half of a character, and the library then fails to decode its own report.
_FAILURES = RuntimeError, UnicodeDecodeError
_MISSING_KEY = re.compile(r'Key not found in map : "?(.*?)"?$', re.DOTALL)


@dataclass(frozen=True, slots=True)
class Condition:
    outline: Outline
    program: Any

    def never_holds(self) -> bool:
        """Knowable only if it does not read the output."""
        return not self.outline.reads and not Evaluator().holds(self, None)


def compile_condition(text: str) -> Condition:
    shape = outline(text)
    cel, environment = _library()
    try:
        with _LOCK:
            program = environment.compile(text)
            kind = program.return_type()
    except _FAILURES as error:
        raise _explained(_report(error)) from error
    if kind not in (cel.Type.BOOL, cel.Type.DYN):
        problem = f"its result is of type {kind.name().lower()[:80]}, not true or false"
        raise ConditionError(problem, "Compare it with something, as in `output.count > 0`.")
    return Condition(shape, program)


class Evaluator:
    """Evaluates the conditions of one request, which share one budget."""

    def __init__(self) -> None:
        self._budget = Budget()

    def holds(self, condition: Condition, output: object) -> bool:
        fields = ", ".join(f"`{field}`" for field in condition.outline.fields or ())
        fix = f"Its `output` must be an object with {fields}." if fields else "Its `output` must suit the condition."
        if output is None and condition.outline.reads:
            raise ConditionError("no output was reported", fix)
        if fields and not isinstance(output, dict):
            raise ConditionError("the output is not an object", fix)
        data = {"output": self._budget.admit(condition.outline, output)}
        cel, _ = _library()
        try:
            with _LOCK:
                result = condition.program.eval(data=data)
                kind = result.type()
                value = result.value() if kind in (cel.Type.BOOL, cel.Type.ERROR) else None
        except _FAILURES as error:
            kind, value = cel.Type.ERROR, _report(error)
        if kind == cel.Type.BOOL:
            return bool(value)
        if kind != cel.Type.ERROR:
            raise ConditionError(f"its result is of type {kind.name().lower()}, not true or false", fix)
        if missing := _MISSING_KEY.search(str(value)):
            raise ConditionError(f"the output has no key {excerpt(missing[1])}", fix)
        if "Iteration budget" in str(value):
            raise ConditionError("its loops pass 10,000 items", "Report a shorter list.")
        problem = re.sub(r"^[A-Z_]+: ", "", str(value))[:200]
        raise ConditionError(problem.replace("No matching overloads found :", "a value has the wrong type in"), fix)


@cache
def _library() -> tuple[Any, Any]:
    from cel_expr_python import cel  # type: ignore[import-untyped]

    return cel, cel.NewEnv(variables={"output": cel.Type.DYN})


def _report(error: Exception) -> str:
    return error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else str(error)


def _explained(report: str) -> ConditionError:
    located = re.search(r"<input>:-?\d+:-?\d+: (.*)", report)
    problem = (located[1] if located else report).removesuffix(" (in container '')")[:200]
    if "recursion" in problem:
        return ConditionError("it is nested more than 32 deep", "Simplify it.")
    if "undeclared reference" in problem:
        return ConditionError(problem, "The only variable is `output`, as in `output.severity`. Put text in quotes.")
    if "overload" in problem:
        return ConditionError(problem, "Give both sides one type: 1 is an int, and 1.0 a double.")
    return ConditionError(problem, "Write CEL, which has `==`, `!=`, `&&`, `||` and `!`, and text in straight quotes.")
