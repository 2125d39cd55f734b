"""How long commands take, and whether they import server code."""

import subprocess
import sys
import time
from functools import partial

from rig.bench import ADMIN_TOKEN, SKILLGROVE
from rig.processes import settle
from rig.rounds import interleaved
from rig.table import Row, Target

SERVER_CODE = (
    *(f"skillgrove.{name}." for name in ("server", "delivery", "registry", "upstreams", "access", "storage", "search")),
    *(f"{name}." for name in ("fastapi", "starlette", "uvicorn", "mcp", "sqlalchemy", "alembic", "tantivy")),
)
BARE = "bare Python"


def measure(bench):
    root, names = bench.library(100)
    with bench.skillgrove(root) as server:
        env = bench.env | {"SKILLGROVE_URL": server.url, "SKILLGROVE_TOKEN": ADMIN_TOKEN}
        commands = {
            "`skillgrove --help`": ([*SKILLGROVE, "--help"], "serve"),
            "`skillgrove search`": ([*SKILLGROVE, "search", names[7]], names[7]),
        }
        settle(server.process)
        imported = {label: _server_modules(env, *command) for label, command in commands.items()}
        timed = commands | {BARE: ([sys.executable, "-c", ""], "")}
        times = interleaved(bench.rounds, {label: partial(_seconds, env, *each) for label, each in timed.items()})
    for label in commands:
        yield Row(f"{label}: wall time", "ms", times[label], {BARE: times[BARE]})
        yield Row(f"{label}: server modules imported", "", len(imported[label]), target=Target("at most", 0))


def _run(env, command, expected):
    done = subprocess.run(command, env=env, cwd=env["HOME"], capture_output=True, text=True, timeout=60)
    if done.returncode or expected not in done.stdout:
        raise RuntimeError(f"{command} printed: {done.stdout[-500:]}{done.stderr[-500:]}")
    return done


def _seconds(env, command, expected):
    begun = time.perf_counter()
    _run(env, command, expected)
    return time.perf_counter() - begun


def _server_modules(env, command, expected):
    report = _run(env | {"PYTHONPROFILEIMPORTTIME": "1"}, command, expected).stderr
    modules = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    return {module for module in modules if f"{module}.".startswith(SERVER_CODE)}
