"""A tree as a release, and as a boundary."""

import json

import pytest

from support import eventually
from upstream_kit import tool

FLOW = "nodes:\n  open: first\n  close: {skill: second@1, tools: [shop__refund]}\n"
FLOW += "edges: [{from: open, to: close, type: then}]\n"


def push(server, text=FLOW, name="flow", query="", **options):
    return server.request("POST", f"/v1/trees/{name}/revisions{query}", text.encode(), **options)


def pins(server, tree="flow", **options):
    return {pin["node"]: pin for pin in server.get(f"/v1/trees/{tree}", **options).json["pins"]}


def tools(server, path="/mcp/flow", **options):
    listed = server.rpc("tools/list", path=f"{path}?tools=all", **options).json["result"]["tools"]
    return [tool["name"] for tool in listed if "__" in tool["name"]]


@pytest.fixture
def shop(upstreams):
    return upstreams.add("shop", tool("get_order"), tool("refund"), tool("wipe"))


@pytest.fixture
def server(machine, upstreams, shop):
    server = machine.serve("--mcp-config", upstreams.file)
    assert server.found("server:shop")
    files = {"run.sh": "#!/bin/sh\r\n", "data.bin": b"\0\xff"}
    server.push("first", "One. Never mcp__shop__wipe.", extra="tools: [shop__get_*]\n", files=files)
    server.push("second", "One.")
    assert push(server).status == 201
    return server


def test_nothing_changes_a_tree_but_its_own_push(server, machine, shop):
    before = server.get("/v1/trees/flow/catalog").body
    assert push(server, f"# Again.\n{FLOW}").status == 200
    server.push("first", "Two.", extra="tools: [shop__get_*, shop__wipe]\n")
    server.push("second", "Two.")
    shop.offer(tool("get_order"), tool("get_invoice"), tool("refund", "Changed."), tool("wipe"))
    eventually(lambda: server.upstream("shop")["withheld"] == 2)
    changes = {change["name"]: change["trees"] for change in machine.json("tools", "changes")["changes"]}
    assert changes == {"shop__get_invoice": [], "shop__refund": ["flow"]}
    assert pins(server)["close"]["tools"][0]["state"] == "withheld"
    assert server.refusal("shop__refund", path="/mcp/flow")["code"] == "tool_withheld"
    machine.json("tools", "approve", "--all")

    assert server.get("/v1/trees/flow/catalog").body == before
    assert "One." in server.get("/v1/trees/flow/skills/open").json["body"]
    assert tools(server) == ["shop__get_order", "shop__refund"]
    shown = machine.run("tree", "show", "flow").stdout
    assert (shown.count("outdated: the newest is 2"), shown.count("changed since it was pinned")) == (2, 1)

    preview = machine.json("tree", "update", "flow", "--dry-run")
    assert (preview["created"], server.get("/v1/trees/flow/catalog").body) == (False, before)
    said = machine.run("tree", "update", "flow").stdout
    assert all(text in said for text in ("first@1 -> first@2", "added: shop__get_invoice, shop__wipe", "close stays"))
    assert machine.json("tree", "update", "flow", "close")["pins"] == [
        {"node": "close", "old": "second@1", "new": "second@2"}
    ]
    assert "One." in server.get("/v1/trees/flow@1/skills/open").json["body"]
    diff = machine.json("tree", "diff", "flow", 1, 2)
    assert (diff["tools_added"], diff["tools_changed"]) == (preview["tools_added"], ["shop__refund"])
    assert "first@2" in diff["diff"]

    back = machine.json("tree", "rollback", "flow", 1)
    assert (back["version"], back["checksum"]) == (4, json.loads(before)["checksum"])
    assert tools(server) == ["shop__get_order", "shop__refund"]
    assert server.get("/v1/trees/flow@9/plan").json["code"] == "revision_not_found"
    exported = machine.run("tree", "show", "flow", "--yaml").stdout
    assert push(server, exported.replace("flow", "copy"), "copy").status == 201
    assert [pin["checksum"] for pin in pins(server, "copy").values()] == [p["checksum"] for p in pins(server).values()]

    machine.json("tree", "remove", "flow")
    assert server.get("/v1/trees/flow@1/plan").status == 404
    assert push(server).json["version"] == 5


def test_a_pusher_adds_only_tools_that_they_may_call(server):
    token = server.user("writer", "publisher", "publish")
    assert push(server, token=token).json["code"] == "not_owner"
    own = push(server, name="own", token=token).json
    assert [finding["code"] for finding in own["findings"]] == ["tree.tool_not_granted"] * 2
    assert tools(server, "/mcp/own") == []

    server.request("PATCH", "/v1/trees/flow", {"owner": "writer"})
    wider = push(server, FLOW.replace("shop__refund", "shop__*, shop__nothing"), token=token).json
    assert {finding["code"] for finding in wider["findings"]} == {"tree.tool_not_granted", "tree.unknown_tool"}
    assert tools(server) == ["shop__get_order", "shop__refund"]
    push(server, "nodes: {second: }", token=token)
    server.request("POST", "/v1/trees/flow/rollback", token=token)
    assert tools(server) == []


def test_a_tree_reaches_only_its_tools(server, shop):
    options = {"path": "/mcp/flow"}
    loaded = server.tool("load_skill", {"name": "open"}, **options)
    assert [schema["name"] for schema in loaded["tool_schemas"]] == loaded["tools"] == ["shop__get_order"]
    assert server.found("skill:close", **options) == ["shop__refund"]
    assert server.found("wipe", **options) == server.found("select:shop__wipe", **options) == []
    assert server.refusal("shop__wipe", **options)["code"] == "tool_not_found"
    assert server.call("shop__wipe", {}, None, **options)["error"]["code"] == -32602
    assert "isError" not in server.call("refund", **options)
    assert [call["params"]["name"] for call in shop.got("tools/call")] == ["refund"]


def test_a_token_limited_to_a_tree_reaches_nothing_else(server, machine):
    server.push("first", "Walrus.", extra="tools: [shop__wipe]\n")
    server.push("walrus", query="?public=true")
    push(server, "nodes: {walrus: }", "walrus", "?public=true")
    token = machine.json("token", "create", "agent", "--tree", "flow", "--scope", "call")["token"]

    hidden = ["skills/walrus", "skills/walrus/revisions", "skills/walrus/revisions/1/archive.zip", "tools/shop__wipe"]
    hidden += [f"skills/first/revisions/2{part}" for part in ("", "/archive.zip", "/files/SKILL.md")]
    hidden += ["skills/first/diff?old=1&new=2", "trees/walrus", "trees/walrus/catalog", "trees/walrus/skills/walrus"]
    for route in hidden:
        assert (server.get(f"/v1/{route}").status, server.get(f"/v1/{route}", token=token).status) == (200, 404), route
    assert server.rpc("tools/list", path="/mcp/walrus", token=token).status == 404
    shown = ["skills", "skills?q=walrus", "skills/first", "skills/first/revisions", "trees", "trees/flow", "tools"]
    answers = [server.get(f"/v1/{route}", token=token) for route in (*shown, "skills/first/revisions/1/archive.zip")]
    answers.append(server.get("/.well-known/agent-skills/index.json", token=token))
    listings = ("server/discover", "prompts/list", "resources/list", "skills/list")
    answers += [server.rpc(method, modern=True, token=token) for method in listings]
    assert [answer.status for answer in answers] == [200] * len(answers)
    assert b"alrus" not in b"".join(answer.body for answer in answers)
    assert pins(server, token=token)["open"]["outdated"] is False

    assert server.listed(token=token) == server.names(token=token) == ["first", "second"]
    assert server.listed({"query": "second"}, token=token) == ["second"]
    loaded = server.tool("load_skill", {"name": "first", "download": True}, token=token)
    assert loaded["version"] == 1
    assert server.get(loaded["download"]["url"].removeprefix(server.url), token=None).status == 200
    assert server.tool("load_skill", {"name": "walrus"}, token=token)["error"]["code"] == "not_found"
    assert tools(server, "/mcp", token=token) == ["shop__get_order", "shop__refund"]
    assert server.refusal("shop__wipe", token=token)["code"] == "tool_not_found"
    assert "isError" not in server.call("shop__refund", token=token)

    assert server.new_token(token)["trees"] == ["flow"]
    assert server.new_token(token, trees=["walrus"])["code"] == "not_found"
    assert server.new_token(trees=["flow"], scopes=["publish"])["code"] == "forbidden"
    assert [each["name"] for each in server.get("/v1/tokens", token=token).json["data"]] == ["agent", "test"]

    fixed = server.new_token(trees=["flow@1"], scopes=["call"])["token"]
    push(server, "nodes: {second: }")
    assert server.get("/v1/trees/flow@1/skills/open", token=token).status == 200
    assert tools(server, "/mcp/flow@1", token=token) == []
    assert server.refusal("shop__refund", path="/mcp/flow@1", token=token)["code"] == "tool_not_found"
    assert tools(server, token=fixed) == ["shop__get_order", "shop__refund"]
    assert server.get("/v1/trees/flow@2/plan", token=fixed).status == 404
    assert server.new_token(fixed, trees=["flow"])["code"] == "forbidden"
    machine.json("tree", "remove", "flow")
    assert server.names(token=token) == tools(server, "/mcp", token=token) == []


def test_a_public_tree_never_exposes_a_private_skill(server):
    def anonymous(name):
        reads = [server.get(f"/v1/trees/{name}{part}", token=None) for part in ("", "/catalog", "/skills/open")]
        reads += [server.request("POST", f"/v1/trees/{name}/next", token=None)]
        reads += [server.rpc("tools/list", path=f"/mcp/{name}", token=None)]
        return [(answer.status, answer.body.replace(name.partition("@")[0].encode(), b"")) for answer in reads]

    server.push("open", query="?public=true")
    absent = anonymous("nothing")
    assert anonymous("flow") == absent
    assert [status for status, _ in absent] == [404, 404, 404, 404, 401]
    refused = push(server, query="?public=true").json
    assert [(f["code"], f["line"]) for f in refused["findings"]] == [("tree.private_skill", n) for n in (2, 3)]
    assert server.request("PATCH", "/v1/trees/flow", {"public": True}).json["code"] == "private_skill"

    assert push(server, "nodes: {open: {tools: [shop__refund]}}", query="?public=true").status == 201
    assert {status for status, _ in anonymous("flow")} == {200}
    assert b"shop" not in b"".join(body for _, body in anonymous("flow"))
    assert [status for status, _ in anonymous("flow@1")] == [404, 404, 404, 404, 401]
    assert [r["version"] for r in server.get("/v1/trees/flow", token=None).json["revisions"]] == [2]
    for route in ("trees/flow/diff?old=1", "trees/flow/diff", "skills/first/revisions/1"):
        assert server.get(f"/v1/{route}", token=None).status == 404

    push(server, "description: Draft.\nnodes: {open: }", "late")
    push(server, "nodes: {open: }", "late", "?public=true")
    push(server, "description: Later.\nnodes: {open: }", "late")
    assert [server.get(f"/v1/trees/late@{n}/plan", token=None).status for n in (1, 2, 3)] == [404, 200, 200]

    server.push("other", query="?public=true")
    server.request("PATCH", "/v1/skills/open", {"public": False})
    assert anonymous("flow") == anonymous("nothing")
    assert server.get("/v1/trees", token=None).json["data"] == []
    assert server.get("/v1/trees/flow").json["public"] is False


def test_retired_revisions(server):
    server.push("second", "Two.")
    server.request("PUT", "/v1/skills/second/revisions/1/yank")
    assert (pins(server)["close"]["status"], server.get("/v1/trees/flow/skills/close").status) == ("yanked", 200)
    assert push(server).status == 200
    assert push(server, name="new").json["findings"][0]["code"] == "tree.retired_revision"

    assert server.listed({"query": "never"}, path="/mcp/flow") == ["open"]
    for method, action, status in (("PUT", "quarantine", "quarantined"), ("POST", "purge", "purged")):
        server.request(method, f"/v1/skills/first/revisions/1/{action}", {"reason": "A test."})
        assert server.get("/v1/trees/flow/skills/open").json["code"] == f"revision_{status}"
        assert server.get("/v1/trees/flow/skills/open/files/run.sh").status == 410
        node = server.get("/v1/trees/flow/catalog").json["nodes"][0]
        assert (node["unavailable"], node["description"], tools(server)) == (status, "", ["shop__refund"])
        assert server.listed({"query": "never"}, path="/mcp/flow") == []


def test_another_process_serves_the_same_tree(server, machine):
    other = machine.serve()
    assert other.get("/v1/trees/flow/plan").body == server.get("/v1/trees/flow/plan").body
    push(server, "nodes: {second: }")
    eventually(lambda: other.get("/v1/trees/flow/plan").json["layers"] == [["second"]])


def test_install_takes_the_pinned_revisions(server, machine):
    skills, token = machine.home / ".agents/skills", server.new_token(trees=["flow"])["token"]
    server.push("first", "Two.")
    server.push("flow")

    def outcomes(*args, expect=0, env=None):
        return {s["name"]: (s["outcome"], s["version"]) for s in machine.json(*args, expect=expect, env=env)["skills"]}

    done = machine.run("install", "flow")
    assert "the tree flow@1" in done.stderr
    assert "--skill" in done.stderr
    for path in ("SKILL.md", "run.sh", "data.bin"):
        assert (skills / "first" / path).read_bytes() == server.get(f"/v1/skills/first/revisions/1/files/{path}").body
    assert (skills / "first/run.sh").stat().st_mode & 0o100
    assert outcomes("install", "--update") == {"first": ("unchanged", 1), "second": ("unchanged", 1)}
    assert outcomes("install", "first", expect=1) == {"first": ("failed", None)}

    push(server, "nodes: {first: }")
    (skills / "second/SKILL.md").unlink()
    assert outcomes("install", "--force", env=server.env(token))["second"] == ("restored", 1)
    assert outcomes("install", "--update", "flow") == {"first": ("updated", 2), "second": ("removed", 1)}
    assert outcomes("install", "flow", "--skill") == {"flow": ("installed", 1)}
    assert outcomes("install", "flow@1") == {"first": ("updated", 1), "second": ("installed", 1)}
    assert outcomes("install", "second") == {"second": ("unchanged", 1)}
    assert outcomes("uninstall", "flow") == {"first": ("removed", 1), "second": ("unchanged", 1)}
    assert sorted(path.name for path in skills.iterdir()) == ["flow", "second"]

    for text in ("nodes: {first: first@1}", "nodes: {first: }"):
        assert [push(server, text, name).status for name in ("left", "right")] == [201, 201]
        done = outcomes("install", *(["left", "right"] if "@" in text else ["--update"]))
    assert done["first"] == ("updated", 2)
    machine.json("tree", "remove", "left")
    assert outcomes("install", "--update", expect=1).keys() == {"flow", "second", "left", "first"}

    push(server, "nodes: {old: first@1, new: first@2}", "both")
    assert outcomes("install", "both", expect=1) == {"first": ("failed", None)}
