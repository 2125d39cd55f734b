"""`skillgrove connect --adopt` and `--undo`."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from skillgrove.cli.output import count, say, say_json, table
from skillgrove.client.connect.adopt import record
from skillgrove.client.connect.adopt.scope import Scope
from skillgrove.client.connect.targets import Local

if TYPE_CHECKING:
    from skillgrove.client.connect.adopt.plan import Plan


def adopt(scope: Scope, name: str | None, given: Local, *, shared: bool, write: bool, json: bool) -> None:
    from skillgrove.client.connect.adopt.apply import apply
    from skillgrove.client.connect.adopt.plan import make_plan, notes

    with scope.lock() if write else nullcontext():
        plan = make_plan(scope, name, given, shared=shared, tell=lambda step: say(step, err=True))
        backup = apply(plan, plan.entry) if write and plan.entry else None
    report: dict[str, Any] = _report(plan) | {
        "status": "unchanged" if plan.entry is None else "adopted" if write else "previewed",
        "backup": str(backup) if backup else None,
        "notes": list(notes(plan)),
    }
    if json:
        say_json(report)
    else:
        _show(plan, report)
    summary = {
        "unchanged": "There is nothing new to adopt. Nothing was written.",
        "previewed": "This is a preview: nothing was written. Add --write to carry it out.",
        "adopted": f"Restart {scope.client.title}. To reverse this, run the command with --undo in place of --adopt.",
    }
    for line in (*report["notes"], summary[report["status"]]):
        say(line, err=True)


def undo(scope: Scope, *, json: bool) -> None:
    from skillgrove.client.connect.adopt import undo as undoing

    with scope.lock():
        adopted = record.load(scope)
        done = undoing.undo(scope, adopted) if adopted else undoing.Undone()
    if json:
        status = "undone" if adopted else "unchanged"
        say_json({"client": scope.agent, "path": str(scope.path), "status": status, **asdict(done)})
    elif adopted:
        say(f"Put back {count(len(done.servers), 'server')} and {count(len(done.skills), 'skill')}.")
    if not adopted:
        say(f"Nothing has been adopted from {scope.path}. Give --project or --client-config if you did then.", err=True)
        return
    exact = [f"{scope.path} is exactly as it was."] if done.exact else []
    for line in (*done.notes, *exact, f"Restart {scope.client.title}."):
        say(line, err=True)


def _report(plan: "Plan") -> dict[str, Any]:
    """No server's entry is in it, since any may hold a secret."""
    return {
        "client": plan.scope.agent,
        "name": plan.record.name,
        "path": str(plan.scope.path),
        "servers_file": str(plan.scope.servers_file),
        "skills_folder": plan.record.skills_folder,
        "servers": [
            {"name": s.name, "moves": not s.reason, "reason": s.reason or None, "tools": s.tools, "bytes": s.size}
            | {"deny": list(s.entry.deny) if s.entry else []}
            for s in plan.servers
        ],
        "skills": [
            {
                "name": s.path.name,
                "path": str(s.path),
                "moves": not s.reason,
                "reason": s.reason or None,
                "bytes": s.size,
            }
            for s in plan.skills
        ],
        "context": {"before": plan.before, "after": plan.after, "skillgrove": plan.own_after},
    }


def _show(plan: "Plan", report: dict[str, Any]) -> None:
    verb = "moved" if report["status"] == "adopted" else "moves"
    _list("Servers", report["servers"], verb, report["servers_file"])
    _list("Skills", report["skills"], verb, report["skills_folder"])
    say(("Context at the start", "bold"), " (tool definitions, server instructions, skill names and descriptions)")
    own = f"{plan.own_after:,} for Skillgrove, {plan.after - plan.own_after:,} for what stays"
    table([("  before", count(plan.before, "byte")), ("  after", f"{count(plan.after, 'byte')}: {own}")], clip=False)
    if unmeasured := [server.name for server in plan.servers if server.size is None]:
        say(f"  Not measured, and so in neither figure: {', '.join(unmeasured)}")
    if report["backup"]:
        say(f"\nBackup of {report['path']}: {report['backup']}")


def _list(title: str, items: Sequence[dict[str, Any]], verb: str, destination: str) -> None:
    moving = sum(item["moves"] for item in items)
    say((title, "bold"), f": {moving:,} of {len(items):,} to {destination}" if moving else f": 0 of {len(items):,}")
    items = sorted(items, key=lambda item: not item["moves"])  # What stays needs reading, so it must not scroll away.
    table([(f"  {verb if item['moves'] else 'stays'}", item["name"], _detail(item)) for item in items], clip=False)
    say("")


def _detail(item: dict[str, Any]) -> str:
    tools = f"{count(item['tools'], 'tool')}, " if item.get("tools") else ""
    denied = f"; denies {', '.join(item['deny'])}" if item.get("deny") else ""
    return str(item["reason"] or f"{tools}{count(item['bytes'], 'byte')}{denied}")
