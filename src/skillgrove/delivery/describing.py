"""What the search index is told about skills, tools and models."""

from collections.abc import Iterator

from skillgrove.api import Model
from skillgrove.delivery.catalog import group_of
from skillgrove.packages.document import body_of
from skillgrove.registry.served import Skill
from skillgrove.search.index import BODY_BYTES, Item
from skillgrove.storage.blobs import Contents
from skillgrove.storage.database import chunks
from skillgrove.upstreams.toolbox import Tool


class SkillDescriber:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    def stamp(self, thing: Skill) -> str:
        return f"{thing.revision.manifest.checksum} {group_of(thing)}"

    def items(self, things: list[tuple[str, Skill]]) -> Iterator[Item]:
        for batch in chunks(things, 100):
            mains = self._contents.each(skill.revision.manifest.main.digest for _, skill in batch)
            texts = {digest: content[:BODY_BYTES] for digest, content in mains}
            for key, skill in batch:
                manifest = skill.revision.manifest
                body = body_of(texts.get(manifest.main.digest, b"").decode(errors="ignore"))  # Unless just purged.
                yield Item(key, manifest.name, manifest.description, body=body, group=group_of(skill))


class ToolDescriber:
    def stamp(self, thing: Tool) -> str:
        return f"{thing.server} {thing.definition.digest}"

    def items(self, things: list[tuple[str, Tool]]) -> Iterator[Item]:
        for key, tool in things:
            title = tool.definition.fields.get("title")
            description = f"{title}. {tool.description}" if isinstance(title, str) else tool.description
            # A served name that had to be shortened has lost words.
            yield Item(key, f"{tool.server}__{tool.own_name}", description, schema=tool.schema, group=tool.server)


class ModelDescriber:
    def stamp(self, thing: Model) -> str:
        return str(thing)

    def items(self, things: list[tuple[str, Model]]) -> Iterator[Item]:
        for key, model in things:
            yield Item(key, key, " ".join([*model["intents"], model["description"]]), body=" ".join(_words(model)))


def _words(value: object) -> Iterator[str]:
    """Without what is switched off, so that `audio: false` is no match for "audio"."""
    if isinstance(value, dict):
        for key, item in value.items():
            if item and key not in ("id", "description", "intents"):
                yield from (key, *_words(item))
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif isinstance(value, str):
        yield value
