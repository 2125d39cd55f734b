"""The console ships whole, and costs nothing until it is opened."""

import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from support import REPOSITORY


def test_the_wheel_holds_the_templates_and_static_files(tmp_path):
    source = REPOSITORY / "src"
    folders = [source / "skillgrove/server/console" / name for name in ("templates", "static")]
    wanted = {str(file.relative_to(source)) for folder in folders for file in folder.rglob("*.*")}
    [wheel] = WheelBuilder(str(REPOSITORY)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        assert {"skillgrove/server/console/static/console.js"} < wanted < set(archive.namelist())


def test_servers_start_without_the_consoles_libraries():
    program = "import sys, skillgrove.cli.app, skillgrove.server.http, skillgrove.server.mcp.stdio; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"jinja2", "nh3", "skillgrove.server.console.site"}.isdisjoint(loaded)
