"""One run's scratch folder, and the servers that it starts there."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from rig import inputs, peer_environment, wire
from rig.processes import running

SKILLGROVE = [sys.executable, "-m", "skillgrove"]
OURS, SDK, FASTMCP, FLOOR = "Skillgrove", "SDK", "FastMCP", "bare ASGI"
ADMIN_TOKEN = "benchmark-" * 4
UPSTREAM = "data"


@dataclass(frozen=True)
class Server:
    process: psutil.Popen
    channel: wire.Channel
    url: str = ""

    def ask(self, request):
        return self.channel.ask(request)

    def new_token(self, **wanted):
        """One that may only read and call."""
        body = json.dumps({"name": f"agent-{time.time_ns()}", "scopes": ["read", "call"], **wanted}).encode()
        return self.ask(wire.Request("POST", "/v1/tokens", body, {"content-type": "application/json"}, 201))["token"]

    def with_token(self, token):
        return replace(self, channel=wire.Http(self.url, token))

    def as_agent(self, **wanted):
        return self.with_token(self.new_token(**wanted))


class Bench:
    def __init__(self, scratch, *, quick=False, data=None):
        self.scratch, self.quick, self.data = scratch, quick, data
        self.rounds = self.size(7, quick=3)
        self.large = self.size(10_000, quick=1000)
        own = ("XDG_", "SKILLGROVE_", "FASTMCP_", "OTEL_", "PYTHONDONTWRITEBYTECODE")
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(own)}
        # These two caches are filled once for each machine, so they stay out of the scratch home.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.env.setdefault("KF_RULE_CACHE_DIR", str(cache / "kingfisher"))
        self.env.setdefault("HF_HOME", str(cache / "huggingface"))
        self.env |= {
            "HOME": str(self.folder()),
            "SKILLGROVE_ADMIN_TOKEN": ADMIN_TOKEN,
            "SKILLGROVE_SEMANTIC_MODEL": "off",
            "FASTMCP_CHECK_FOR_UPDATES": "off",
            "FASTMCP_SHOW_SERVER_BANNER": "false",
            "FASTMCP_TELEMETRY_MODE": "off",
            "FASTMCP_LOG_LEVEL": "ERROR",
        }

    def size(self, full, *, quick):
        return quick if self.quick else full

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def json_file(self, content):
        (path := self.folder() / "file.json").write_text(json.dumps(content))
        return path

    def library(self, count, prefix="skill"):
        """A folder of generated skills, which sections share and must not change, and their names."""
        root, names = self.scratch / f"{prefix}-{count}", inputs.skill_names(count, prefix)
        if not root.exists():
            inputs.write_skills(root, {name: inputs.skill_text(name) for name in names})
            time.sleep(2)  # Skillgrove reads files younger than this again at each start.
        return root, names

    def upstream(self, entry):
        """The options that put one upstream behind Skillgrove."""
        return "--mcp-config", self.json_file({"mcpServers": {UPSTREAM: entry}})

    def listing(self, tools):
        script = peer_environment.SOURCES / "listing.py"
        return self.upstream({"command": sys.executable, "args": [str(script), str(self.json_file(tools))]})

    def skillgrove(self, *arguments, store=None):
        options = ["--data-dir", store or self.folder(), "--port", "0", "--json"]
        return self._over_http([*SKILLGROVE, "serve", *arguments, *options])

    def peer(self, kind, *arguments):
        return self._over_http(peer_environment.command(kind, "http", *arguments))

    @contextmanager
    def over_stdio(self, command, era):
        with running(command, self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            channel = wire.Stdio(process)
            if era == wire.HANDSHAKE:
                channel.shake_hands()
            yield Server(process, channel)

    @contextmanager
    def _over_http(self, command):
        with running(command, self.env, stdout=subprocess.PIPE) as process:
            for line in process.stdout:
                if url := json.loads(line).get("url"):
                    break
            else:
                raise RuntimeError(f"This did not start: {command}")
            threading.Thread(target=process.stdout.read, daemon=True).start()  # A full pipe would block it.
            yield Server(process, wire.Http(url, ADMIN_TOKEN), url)


@contextmanager
def open_bench(**options):
    with tempfile.TemporaryDirectory(prefix="skillgrove-bench-") as scratch:
        yield Bench(Path(scratch).resolve(), **options)
