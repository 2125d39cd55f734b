"""Installing a tree: each skill that it pins, at that revision."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from skillgrove import api
from skillgrove.client.install.installer import Installer, Result
from skillgrove.client.install.lock_file import Pin
from skillgrove.errors import SkillgroveError

Step = tuple[str, str, Callable[[], Result]]
"""A folder, a skill's name, and what to do about it."""


def tree_steps(installer: Installer, directory: str, tree: api.TreeDetail, server: str | None) -> Iterator[Step]:
    """Skills that an earlier revision of the tree brought, and that it no longer pins, are let go."""
    pins: dict[str, list[api.TreePin]] = {}
    for pin in tree["pins"]:
        pins.setdefault(pin["skill"], []).append(pin)
    for name, own in pins.items():
        yield directory, name, partial(_install, installer, directory, tree["name"], own, server)
    for held in pins_of(installer, tree["name"], directory):
        if held.name not in pins:
            yield directory, held.name, partial(release, installer, held, tree["name"])


def pins_of(installer: Installer, tree: str, directory: str | None) -> list[Pin]:
    return [pin for pin in installer.lock.pins.values() if tree in pin.trees and directory in (None, pin.dir)]


def release(installer: Installer, pin: Pin, tree: str) -> Result:
    """Remove a skill that a tree brought, unless another tree has it or it was also installed by name."""
    pin = installer.lock.pins[pin.dir, pin.name]
    others = [other for other in pin.trees if other != tree]
    if not (others or pin.also_by_name):
        return installer.remove(pin)
    installer.lock.pins[pin.dir, pin.name] = replace(pin, trees=others, also_by_name=pin.also_by_name and bool(others))
    why = f"the tree {others[0]} has it too" if others else "it was also installed by name"
    target = str(installer.target(pin.dir, pin.name))
    return Result(pin.name, target, "unchanged", pin.version, pin.checksum, pin.server, [f"kept, since {why}"])


def _install(installer: Installer, directory: str, tree: str, pins: list[api.TreePin], server: str | None) -> Result:
    name, versions = pins[0]["skill"], sorted({pin["version"] for pin in pins})
    if versions[1:]:
        message = (
            f"The tree pins revisions {' and '.join(map(str, versions))} of {name!r}, and a folder holds only one."
        )
        raise SkillgroveError("name_conflict", message, f"Install the one that you want as {name}@REV.")
    return installer.install(directory, name, versions[0], server, tree=tree, checksum_wanted=pins[0]["checksum"])
