"""An immutable picture of what is served, and each kind of caller's part of it."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Literal

from skillgrove.access import policy
from skillgrove.access.policy import Clearance
from skillgrove.delivery.instructions import instructions
from skillgrove.errors import SkillgroveError
from skillgrove.packages.surfaces import Surface
from skillgrove.registry.served import Skill

Invoker = Literal["model", "user"]
"""Who would start the skill. Authors can reserve a skill for either."""


class Shelf:
    """The skills that one kind of caller is offered, by name."""

    def __init__(self, skills: Iterable[tuple[str, Skill]]) -> None:
        self.skills = dict(skills)
        self.names = sorted(self.skills)

    def after(self, cursor: str | None) -> int:
        """Where a page starts. Cursors hold a name, so edits between pages neither skip nor repeat a skill."""
        if not cursor:
            return 0
        if not cursor.startswith("after:"):
            raise invalid_cursor()
        return bisect_right(self.names, cursor.removeprefix("after:"))

    def cursor_at(self, position: int) -> str | None:
        return f"after:{self.names[position - 1]}" if position < len(self.names) else None

    @cached_property
    def groups(self) -> set[str]:
        return set(map(group_of, self.skills.values()))

    @cached_property
    def instructions(self) -> str:
        return instructions([self.skills[name].revision.manifest for name in self.names])


class Catalog:
    def __init__(self, generation: int, skills: Mapping[str, Skill]) -> None:
        self.generation = generation
        self.skills = skills
        self._shelves: dict[tuple[Clearance, Surface | None, Invoker | None], Shelf] = {}

    def shelf(self, cleared: Clearance, surface: Surface | None, invoker: Invoker | None) -> Shelf:
        key = cleared, surface, invoker
        if key not in self._shelves:
            offered = _offers(cleared, surface, invoker)
            self._shelves[key] = Shelf((name, skill) for name, skill in self.skills.items() if offered(skill))
        return self._shelves[key]


def group_of(skill: Skill) -> str:
    """Everything that decides which shelves a skill is on. A shelf holds a whole group or none of it."""
    traits = skill.revision.manifest.traits
    return f"{skill.public} {traits.surfaces} {traits.model_invocable} {traits.user_invocable}"


def invalid_cursor() -> SkillgroveError:
    hint = "Pass back the last page's cursor unchanged, with the same query, or leave it out to start again."
    return SkillgroveError("invalid_cursor", "The cursor is not one that this listing gave.", hint)


def _offers(cleared: Clearance, surface: Surface | None, invoker: Invoker | None) -> Callable[[Skill], bool]:
    def offered(skill: Skill) -> bool:
        traits = skill.revision.manifest.traits
        return (
            policy.may_see(cleared, public=skill.public)
            and (surface is None or surface in traits.surfaces)
            and (invoker is None or (traits.model_invocable if invoker == "model" else traits.user_invocable))
        )

    return offered
