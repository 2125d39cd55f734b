"""Skills as `skill://` resources, and the Skills extension (SEP-2640) that lists them."""

import base64
from typing import Any
from urllib.parse import unquote

import mcp_types as types
from mcp.extensions.skills import types as extension

from skillgrove.delivery import resources
from skillgrove.delivery.catalog import Shelf
from skillgrove.delivery.cursors import invalid_cursor
from skillgrove.delivery.view import Skill, View
from skillgrove.errors import SkillgroveError
from skillgrove.packages.findings import SKILL_FILE, excerpt
from skillgrove.packages.package import Manifest

# The official client gives up after 100 pages, so pages grow with the library.
_PAGE, _MOST_PAGES = 200, 50


def list_entries(view: View, cursor: str | None) -> extension.ListSkillsResult:
    """Every skill. Hosts read the frontmatter, and decide for themselves who may start it."""
    manifests, next_cursor = _page(view.shelf(), cursor)
    entries = [_entry(manifest) for manifest in manifests]
    return extension.ListSkillsResult(skills=entries, next_cursor=next_cursor)


def get_entry(view: View, uri: str) -> extension.GetSkillResult:
    manifest = _locate(view, uri)[0].revision.manifest
    if uri != resources.uri(manifest.name):
        raise _unknown(uri, f"The skill is at {resources.uri(manifest.name)}.")
    return extension.GetSkillResult(skill=_entry(manifest))


def list_resources(view: View, cursor: str | None) -> types.ListResourcesResult:
    """Each SKILL.md that a model may start, since clients hand this listing to the model."""
    manifests, next_cursor = _page(view.shelf("model"), cursor)
    return types.ListResourcesResult(resources=[_describe(m, SKILL_FILE) for m in manifests], next_cursor=next_cursor)


def read(view: View, uri: str) -> dict[str, Any]:
    skill, path = _locate(view, uri)
    content = view.content(resources.exact_file(skill.revision.manifest, path))
    view.gave(skill, loaded=path == SKILL_FILE)
    media_type = resources.media_type(path)
    if (text := resources.as_text(content)) is not None:
        return {"contents": [{"uri": uri, "mimeType": media_type or "text/plain", "text": text}]}
    blob = base64.b64encode(content).decode()
    return {"contents": [{"uri": uri, "mimeType": media_type or "application/octet-stream", "blob": blob}]}


def read_directory(view: View, uri: str, cursor: str | None) -> extension.ReadResourceDirectoryResult:
    skill, path = _locate(view, uri)
    manifest = skill.revision.manifest
    prefix = f"{path}/" if path else ""
    children: dict[str, types.Resource] = {}
    for file in manifest.files:
        if file.path.startswith(prefix):
            name, is_folder, _ = file.path[len(prefix) :].partition("/")
            child = resources.uri(manifest.name, prefix + name)
            children[name] = (
                types.Resource(uri=child, name=name, mime_type="inode/directory")
                if is_folder
                else _describe(manifest, file.path)
            )
    if not children:
        raise _unknown(uri, "It is not a directory of the skill.")
    if cursor:
        raise invalid_cursor()
    return extension.ReadResourceDirectoryResult(resources=list(children.values()))


def _page(shelf: Shelf, cursor: str | None) -> tuple[list[Manifest], str | None]:
    start = shelf.after(cursor)
    stop = start + max(_PAGE, len(shelf.names) // _MOST_PAGES)
    return [shelf.skills[name].revision.manifest for name in shelf.names[start:stop]], shelf.cursor_at(stop)


def _locate(view: View, uri: str) -> tuple[Skill, str]:
    if not uri.startswith("skill://"):
        raise _unknown(uri, "Resources here look like skill://NAME/SKILL.md.")
    name, _, path = uri.removeprefix("skill://").partition("/")
    return view.skill(name, "model"), unquote(path)


def _entry(manifest: Manifest) -> extension.Skill:
    files = [
        extension.SkillResource(uri=resources.uri(manifest.name, f.path), digest=f"sha256:{f.digest}", size=f.size)
        for f in manifest.files
    ]
    # The reader has already enforced all that the model's validator would, at a fraction of the cost.
    return extension.Skill.model_construct(
        uri=resources.uri(manifest.name), frontmatter=manifest.frontmatter, resources=files
    )


def _describe(manifest: Manifest, path: str) -> types.Resource:
    uri = resources.uri(manifest.name, path)
    if path == SKILL_FILE:
        description = manifest.frontmatter["description"]
        return types.Resource(uri=uri, name=manifest.name, description=description, mime_type="text/markdown")
    media_type = resources.media_type(path) or "application/octet-stream"
    return types.Resource(uri=uri, name=path.rpartition("/")[2], mime_type=media_type)


def _unknown(uri: str, hint: str) -> SkillgroveError:
    return SkillgroveError("resource_not_found", f"There is nothing of that kind at {excerpt(uri, 200)}.", hint)
