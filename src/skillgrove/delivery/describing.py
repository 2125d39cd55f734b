"""What the search index is told about skills and tools."""

from collections.abc import Iterator

from skillgrove.delivery.catalog import group_of
from skillgrove.packages.document import body_of
from skillgrove.registry.served import Skill
from skillgrove.search.index import BODY_BYTES, Item
from skillgrove.storage.blobs import Contents
from skillgrove.storage.database import chunks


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
