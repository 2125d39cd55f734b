"""Undoing an adoption, and failures part of the way through one."""

import errno
import json
import os
import sys
from pathlib import Path

import pytest

from skillgrove.client.connect import config_file, targets
from skillgrove.client.connect.adopt import apply, moves, plan
from skillgrove.client.connect.adopt.scope import Scope
from skillgrove.errors import SkillgroveError

from adopt_kit import SMALL, Setup, edit_json
from support import write_skill


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_undo_keeps_what_changed_meanwhile(machine, client):
    setup = Setup(machine, client)
    setup.write({"small": SMALL | {"env": {"KEY": "old"}}}, starts=1)
    write_skill(setup.skills, "triage")
    report = setup.adopt()
    setup.write(setup.servers | {"theirs": {"command": "new"}}, starts=2)
    edit_json(report["servers_file"], lambda ours: ours["mcpServers"]["small"].update(env={"KEY": "new"}))
    write_skill(Path(report["skills_folder"]), "triage", body="Edited.")
    write_skill(Path(report["skills_folder"]), "added")

    assert not setup.run("--undo")["exact"]
    servers = {"theirs": {"command": "new"}, "small": SMALL | {"env": {"KEY": "new"}}}
    assert setup.read() == {"starts": 2, setup.section: servers}
    assert sorted(path.name for path in setup.skills.iterdir()) == ["added", "triage"]
    assert (setup.skills / "triage/SKILL.md").read_text().endswith("Edited.")
    assert Path(report["backup"]).exists()


def test_undo_refuses_rather_than_lose_anything(claude):
    claude.write({"small": SMALL})
    write_skill(claude.skills, "triage")
    ours = claude.adopt()["servers_file"]

    def refused(cause):
        before = claude.snapshot()
        assert cause in claude.run("--undo", expect=1)["error"]["message"]
        assert claude.snapshot() == before

    edit_json(ours, lambda file: file["mcpServers"]["small"].update(deny=["files*"]))
    refused("You changed 'deny'")
    edit_json(ours, lambda file: file["mcpServers"].update(added=file["mcpServers"]["small"].copy()))
    edit_json(ours, lambda file: file["mcpServers"]["small"].pop("deny"))
    edit_json(claude.file, lambda file: file["mcpServers"].update(small={"command": "new"}))
    refused("a new server named 'small'")
    edit_json(claude.file, lambda file: file["mcpServers"].pop("small"))
    write_skill(claude.skills, "triage", "A new one.")
    refused("exists again")
    (claude.skills / "triage").rename(claude.skills / "renamed")

    claude.run("--undo")
    assert (claude.servers["small"], claude.servers["skillgrove"]["args"]) == (SMALL, ["mcp", "--mcp-config", ours])
    assert list(json.loads(Path(ours).read_text())["mcpServers"]) == ["added"]


def test_failures_part_way_lose_nothing(claude, monkeypatch):
    claude.write({"small": SMALL})
    for name in ("one", "two"):
        write_skill(claude.skills, name)
    original = claude.snapshot()
    monkeypatch.setattr(os, "environ", claude.machine.env)
    monkeypatch.chdir(claude.cwd)
    scope = Scope("claude-code", claude.file, None)
    planned = plan.make_plan(scope, None, targets.local([], None), shared=False, tell=print)

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(config_file, "replace_file", fail)
        with pytest.raises(OSError, match="No space"):
            apply.apply(planned, planned.entry)
    assert claude.snapshot() == original

    claude.write({"small": SMALL | {"env": {"EDITED": "meanwhile"}}})
    with pytest.raises(SkillgroveError, match="changed during"):
        apply.apply(planned, planned.entry)
    claude.write({"small": SMALL})

    move = moves.move
    monkeypatch.setattr(
        moves, "move", lambda source, *rest: move(source, *rest) if source.name == "one" else sys.exit()
    )
    with pytest.raises(SystemExit):
        apply.apply(planned, planned.entry)
    assert [path.name for path in claude.skills.iterdir()] == ["two"]
    claude.run("--undo")
    assert claude.snapshot() == original


def test_a_skill_moves_between_file_systems(tmp_path, monkeypatch):
    source, destination = write_skill(tmp_path / "a", "one", files={"run.sh": ""}), tmp_path / "b/one"
    (source / "run.sh").chmod(0o755)
    (source / "alias").symlink_to("run.sh")
    rename = Path.rename

    def within_one_folder(path, target):
        if path.parent != target.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", within_one_folder)
    moves.move(source, destination, None)
    assert (list(source.parent.iterdir()), list(destination.parent.iterdir())) == ([], [destination])
    assert (os.readlink(destination / "alias"), (destination / "run.sh").stat().st_mode & 0o777) == ("run.sh", 0o755)


@pytest.mark.parametrize(
    ("entry", "options", "cause"),
    [
        ({"url": "https://a.example/mcp?tools=lean"}, [], "connects to a server"),
        ({"command": "skillgrove", "args": ["mcp", "--mcp-config", "/mine.json"]}, [], "/mine.json"),
        ({"command": "skillgrove", "args": ["mcp", "--no-such-option"]}, [], "trial run"),
        ({"command": "other"}, [], "another server"),
        ({"command": "other"}, ["--url", "https://a.example"], "not both"),
        ({"command": "other"}, ["--mcp-config", "a.json"], "takes no --mcp-config"),
    ],
)
def test_an_entry_that_cannot_serve_them_stops_the_adoption(claude, entry, options, cause):
    claude.write({"skillgrove": entry})
    write_skill(claude.skills, "triage")
    original = claude.snapshot()
    assert cause in claude.run("--adopt", "--write", *options, expect=1)["error"]["message"]
    assert claude.snapshot() == original
