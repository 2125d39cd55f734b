"""Skillgrove beside the official MCP SDK, in one run: `serving.py [NUMBER_OF_SKILLS...]`."""

import http.client
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from skillgrove.packages.archives import write_zip

SKILLGROVE = [sys.executable, "-m", "skillgrove"]
PEER = [sys.executable, str(Path(__file__).with_name("peers.py"))]
TOKEN = "benchmark-" * 4
VERSION = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
REQUESTS = 4000

chance = random.Random(1)
WORDS = ["".join(chance.choices("etaoinshrdlucmfwyp", k=chance.randint(3, 9))) for _ in range(20_000)]
FREQUENCIES = [1 / rank for rank in range(1, len(WORDS) + 1)]
PROSE = chance.choices(WORDS, FREQUENCIES, k=1_000_000)


def prose(words):
    start = chance.randrange(len(PROSE) - words)
    return " ".join(PROSE[start : start + words])


def skill_text(name):
    body = "\n\n".join(f"## Step {step}\n\n{prose(110)}" for step in range(11))[:8000]
    return f"---\nname: {name}\ndescription: Use for {prose(25)}.\n---\n{body}\n"


def write_skill(root, name):
    (root / name).mkdir(parents=True, exist_ok=True)
    (root / name / "SKILL.md").write_text(skill_text(name))


def rpc(method, **params):
    meta = META | {"progressToken": chance.randrange(10**9)}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}})


def post(method, **params):
    headers = {"mcp-protocol-version": VERSION, "mcp-method": method, "content-type": "application/json"}
    name = params.get("name") or params.get("uri")
    return "POST", "/mcp", rpc(method, **params), headers | ({"mcp-name": name} if name else {})


def load(name):
    return post("tools/call", name="load_skill", arguments={"name": name})


def read(name):
    return post("resources/read", uri=f"skill://{name}/SKILL.md")


def search(_):
    return post("tools/call", name="list_skills", arguments={"query": prose(5)})


def get(name, **headers):
    return "GET", f"/v1/skills/{name}", None, headers


def publish(number):
    archive = write_zip([("SKILL.md", skill_text(f"pushed-{number}").encode(), False)])
    return "POST", f"/v1/skills/pushed-{number}/revisions", archive, {}


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


class Running:
    def __init__(self, process, port):
        self.process = process
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def ask(self, method, path, body, headers):
        self.connection.request(method, path, body, {"accept": "application/json", "x-api-key": TOKEN} | headers)
        response = self.connection.getresponse()
        content = response.read()
        assert response.status in (200, 201, 304), content
        assert b'"isError":true' not in content, content
        return content

    def cost(self, request, names):
        """Server CPU for one request, in microseconds."""
        requests = [request(name) for name in names]
        before = cpu_seconds(self.process)
        for each in requests:
            self.ask(*each)
        return (cpu_seconds(self.process) - before) / len(requests) * 1e6

    def settle(self):
        """Wait for background work, such as indexing, to end."""
        while self.process.cpu_percent(0.5) > 10:
            pass


@contextmanager
def started(command, env, first):
    """Yields the server, and the seconds until it gave its first skill."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    begun = time.perf_counter()
    process = psutil.Popen([*command, str(port)], env=env, stdout=subprocess.DEVNULL)
    try:
        while True:
            server = Running(process, port)
            try:
                server.ask(*load(first))
                break
            except ConnectionError:
                assert process.poll() is None
                time.sleep(0.01)
        yield server, time.perf_counter() - begun
    finally:
        process.terminate()
        process.wait()


def over_http(command, env, names, *, ours):
    figures = {}
    with started(command, env, names[0]) as (server, figures["First start, s"]):
        server.settle()
    with started(command, env, names[0]) as (server, figures["Restart, s"]):
        server.settle()
        figures["Restart with background work, CPU s"] = cpu_seconds(server.process)
        figures["Memory after restart, MB"] = server.process.memory_info().rss / 1e6
        warm = names[:1000]
        repeated = chance.choices(warm, k=REQUESTS)
        for label, request in {"`load_skill`": load, "`resources/read`": read, "REST read": get}.items():
            if ours or request is not get:
                unread = chance.sample(names, min(len(names), 2000))
                first = server.cost(request, unread)
                if len(unread) == 2000:  # Fewer would be lost in the clock's 10 ms steps.
                    figures[f"{label}, first, µs"] = first
                server.cost(request, warm)
                figures[f"{label}, repeated, µs"] = server.cost(request, repeated)
        if ours:
            figures["REST 304, µs"] = server.cost(lambda name: get(name, **{"if-none-match": "*"}), repeated)
            figures["`list_skills`, new query, µs"] = server.cost(search, repeated[:1000])
            figures |= edits(server, Path(command[-2]), names)
            figures["Publish over REST, µs"] = server.cost(publish, range(200))
            figures["`skillgrove search`, s"] = timed([*SKILLGROVE, "search", prose(3)], env)
            instructions = json.loads(server.ask(*post("server/discover")))["result"]["instructions"]
            figures["Start-up context, bytes"] = len(instructions.encode()) + len(server.ask(*post("tools/list")))
    return figures


def edits(server, root, names):
    def until_served(name, change):
        listed = "GET", f"/v1/skills?q={name}&limit=1", None, {}
        before, begun = server.ask(*listed), time.perf_counter()
        change(root, name)
        while server.ask(*listed) == before:
            time.sleep(0.01)
        return time.perf_counter() - begun

    return {
        "Saved edit to served and searchable, worst of 10, s": max(until_served(n, write_skill) for n in names[:10]),
        "New folder to served, worst of 5, s": max(until_served(f"added-{n}", write_skill) for n in range(5)),
    }


def over_stdio(command, env, names):
    begun = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with psutil.Popen(command, env=env, **pipes) as process:

        def ask(name):
            process.stdin.write(load(name)[2].encode() + b"\n")
            process.stdin.flush()
            assert b"## Step" in process.stdout.readline()

        ask(names[0])
        ready = time.perf_counter() - begun
        Running(process, 0).settle()
        before = cpu_seconds(process)
        for name in chance.choices(names[:100], k=REQUESTS // 2):
            ask(name)
        cost = (cpu_seconds(process) - before) / (REQUESTS // 2) * 1e6
    return {"stdio restart, s": ready, "stdio `load_skill`, µs": cost}


def timed(command, env, runs=3):
    def once():
        begun = time.perf_counter()
        subprocess.run(command, env=env, check=True, capture_output=True)
        return time.perf_counter() - begun

    return statistics.median(once() for _ in range(runs))


def measure(count, home):
    root, names = home / "skills", [f"skill-{number}" for number in range(count)]
    for name in names:
        write_skill(root, name)
    time.sleep(2)  # Files younger than this are always read again.
    env = {key: value for key, value in os.environ.items() if not key.startswith(("XDG_", "SKILLGROVE_"))}
    env.setdefault("KF_RULE_CACHE_DIR", str(Path.home() / ".cache/kingfisher"))
    env |= {"HOME": str(home), "SKILLGROVE_ADMIN_TOKEN": TOKEN}
    peer = over_http([*PEER, "sdk", root], env, names, ours=False) | over_stdio([*PEER, "stdio", root, "0"], env, names)
    ours = over_http([*SKILLGROVE, "serve", root, "--port"], env, names, ours=True)
    ours |= over_stdio([*SKILLGROVE, "mcp", root], env, names)
    ours["`skillgrove validate`, s"] = timed([*SKILLGROVE, "validate", root], env, runs=1)
    ours["`skillgrove --help`, s"] = timed([*SKILLGROVE, "--help"], env)
    with started([*PEER, "floor", root], env, names[0]) as (server, _):
        floor = server.cost(load, chance.choices(names, k=REQUESTS))

    print(f"\n{count:,} skills of 8 KB. A bare ASGI application costs {floor:.0f} µs a request.\n")
    print("| Work | Skillgrove | Official SDK | Ratio |\n|---|---|---|---|")
    for label, figure in ours.items():
        other = f"{shown(peer[label])} | {peer[label] / figure:.1f}x" if label in peer else " | "
        print(f"| {label} | {shown(figure)} | {other} |", flush=True)


def shown(figure):
    return f"{figure:,.0f}" if figure >= 20 else f"{figure:.2f}"


if __name__ == "__main__":
    for size in sys.argv[1:] or ["100", "10000"]:
        with tempfile.TemporaryDirectory() as directory:
            measure(int(size), Path(directory))
