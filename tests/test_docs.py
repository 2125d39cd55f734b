"""The manual against the product."""

import re
import shlex
import subprocess
import sys
from dataclasses import fields

from skillgrove.limits import Limits

from support import REPOSITORY

PAGES = {page: page.read_text() for page in (REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md"))}


def test_the_readmes_commands_work(machine):
    (machine.home / "examples").symlink_to(REPOSITORY / "examples")
    (machine.home / "my-skills").mkdir()
    commands = re.findall(r"^skillgrove (.*)", PAGES[REPOSITORY / "README.md"], re.MULTILINE)
    for command, *args in (shlex.split(line, comments=True) for line in commands):
        if command == "serve":
            machine.serve(*args)
        else:
            done = machine.run(command, *args)
            assert done.returncode == 0, done.stderr
    assert (machine.home / ".agents/skills/sla-deadline/scripts/sla_deadline.py").stat().st_mode & 0o100
    assert "my-skills" in (machine.home / ".claude.json").read_text()


def test_every_limit_is_documented():
    page = PAGES[REPOSITORY / "docs/serving.md"]
    assert [field.name for field in fields(Limits) if f"`--{field.name.replace('_', '-')}`" not in page] == []


def test_links_between_pages_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http|references)([\w./-]+)#?([\w-]*)\)", text):
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(errors="replace"), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            assert not anchor or anchor in anchors, (page.name, target, anchor)


def test_client_commands_start_without_the_servers_libraries():
    program = "import sys, skillgrove.cli.app, skillgrove.client.importing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"mcp", "fastapi", "sqlalchemy", "tantivy", "pydantic", "skillgrove.server"}.isdisjoint(loaded)
