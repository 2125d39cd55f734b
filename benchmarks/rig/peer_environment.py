"""The peers' own virtual environment, made once, and again when its pins change."""

import subprocess
import sys
from functools import cache
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "peers"
FOLDER = SOURCES.parents[1] / ".tools" / "peers"
_REPORTED = ("mcp", "fastmcp", "uvicorn", "uvloop", "httptools")


@cache
def python():
    requirements, stamp, interpreter = SOURCES / "requirements.txt", FOLDER / "stamp", FOLDER / "bin" / "python"
    wanted = f"{sys.version}\n{requirements.read_text()}"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing the peers in {FOLDER}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", FOLDER], check=True)
        install = [interpreter, "-m", "pip", "install", "--quiet", "--requirement", requirements]
        subprocess.run(install, check=True, stdout=sys.stderr)
        stamp.write_text(wanted)
    return interpreter


def command(kind, transport, *arguments):
    return list(map(str, [python(), SOURCES / "servers.py", kind, transport, *arguments]))


def versions():
    script = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    found = subprocess.check_output([python(), "-c", script, *_REPORTED], text=True).split()
    return dict(zip(_REPORTED, found, strict=True))
