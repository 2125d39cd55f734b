"""Skills as prompts, which clients offer to people as slash commands."""

import re
import shlex

from skillgrove.delivery import bundles, paging, resources
from skillgrove.delivery.view import View
from skillgrove.errors import SkillgroveError
from skillgrove.packages.document import body_of
from skillgrove.packages.package import Manifest

MAX_PROMPTS = 200
_MAX_ARGUMENT_BYTES = 100_000
_PLACEHOLDER = re.compile(r"\$ARGUMENTS(?:\[(\d{1,3})\]|\b)")


def offered(view: View) -> list[Manifest]:
    """Past the limit, skills that only people can start come first, since a prompt is the one way to them."""
    shelf = view.shelf("user")
    manifests = (shelf.skills[name].revision.manifest for name in shelf.names)
    chosen = sorted(manifests, key=lambda manifest: manifest.traits.model_invocable)[:MAX_PROMPTS]
    return sorted(chosen, key=lambda manifest: manifest.name)


def render(view: View, name: str, arguments: str) -> tuple[Manifest, str]:
    skill = view.skill(name, "user")
    manifest = skill.revision.manifest
    if not manifest.traits.user_invocable:
        message = f"{name!r} is not a prompt: its author set user-invocable to false."
        raise SkillgroveError("model_only", message, "The agent loads it when it applies.")

    document = view.content(manifest.main).decode()
    start, end = span(document)
    parts = [f"Follow the skill {name!r}.", _fill(document[start:end].rstrip(), arguments.strip())]
    if end < len(document):
        parts.append(f'The skill continues: call load_skill(name="{name}", offset={end}) before acting.')
    if resources.supporting_paths(manifest):
        parts.append(f'Load the files it refers to with load_skill(name="{name}", resource=PATH).')
        if directory := view.directory(skill):
            parts.append(f"They are also on disk, in {directory!r}.")
    if bundles.bundle_of(view.toolbox, manifest.traits).tools:
        parts.append(f'Get its tools with tool_search(query="skill:{name}"), and run them with call_tool.')
    view.gave(skill, loaded=True)
    return manifest, "\n\n".join(filter(None, parts))


def span(document: str) -> tuple[int, int]:
    """The part of a SKILL.md that its prompt carries: the first page of the body."""
    start = len(document) - len(body_of(document))
    return start, paging.page_end(document, start, paging.MAX_RESULT_BYTES - 2000)


def _fill(body: str, arguments: str) -> str:
    uses = len(_PLACEHOLDER.findall(body))
    if len(arguments.encode()) * max(uses, 1) > _MAX_ARGUMENT_BYTES:
        message = f"The arguments would add more than {_MAX_ARGUMENT_BYTES:,} bytes to the prompt."
        raise SkillgroveError("invalid_arguments", message, "Put long text in a file and name the file.")
    if not uses:
        return f"{body}\n\nARGUMENTS: {arguments}" if arguments else body
    try:
        words = shlex.split(arguments)
    except ValueError:  # An apostrophe, most often.
        words = arguments.split()
    return _PLACEHOLDER.sub(lambda use: "".join(words[int(use[1]) :][:1]) if use[1] else arguments, body)
