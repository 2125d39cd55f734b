import os
from pathlib import Path

from skillgrove.search.encoder import DEFAULT_MODEL, Encoder

from support import eventually, require, write_skill
from upstream_kit import tool


def test_a_server_blends_in_meaning_and_replays_no_earlier_ranking(machine, upstreams, tmp_path):

    encoder = Encoder()
    require(encoder.loaded.result(), f"the model {DEFAULT_MODEL}")
    encoder.close()
    write_skill(tmp_path / "skills", "weather", "Get the weather forecast for a city.")
    write_skill(tmp_path / "skills", "invoices", "Send an invoice to a customer.")
    upstreams.add("sky", tool("weather", "Get the weather forecast for a city."), tool("invoice"))
    env = {
        "SKILLGROVE_SEMANTIC_MODEL": DEFAULT_MODEL,
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
    }
    server = machine.serve(tmp_path / "skills", "--mcp-config", upstreams.file, env=env)
    query = "rain and temperature outlook"
    assert eventually(lambda: server.listed({"query": query})) == ["weather"]
    assert eventually(lambda: server.found(query)) == ["sky__weather"]
    assert server.names("?q=rain+and+temperature+outlook") == ["weather"]
    assert "No skill matches" in server.tool("list_skills", {"query": "xqzvk wplm"})["note"]
