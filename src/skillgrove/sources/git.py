"""Fetching one commit with the user's own git, and so with their credentials, as an archive.

Nothing is checked out, so no hook or filter runs and no link in the repository can lead to the user's own files.
"""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from skillgrove.errors import SkillgroveError

_REMOTE = re.compile(r"(?:https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")
_BROWSER_PAGE = re.compile(r"(https://[^/]+/.+?/.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*?)(?:/?SKILL\.md)?")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
# The files exactly as they were committed, whatever the repository's attributes or the user's settings ask for.
_VERBATIM = "* -export-ignore -export-subst -text -eol -filter -ident -working-tree-encoding\n"


@dataclass(frozen=True, slots=True)
class Snapshot:
    url: str
    """Without credentials."""
    commit: str
    archive: bytes


def is_remote(source: str) -> bool:
    return _REMOTE.match(source) is not None


def split_location(source: str) -> tuple[str, str | None, str | None]:
    """The repository, ref and path in `URL#REF:PATH`, or in the address of a folder's page on GitHub or GitLab."""
    if page := _BROWSER_PAGE.fullmatch(source):
        return page[1], page[2], page[3] or None
    url, _, fragment = source.partition("#")
    ref, _, path = fragment.partition(":")
    return url, ref or None, path or None


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)


def fetch(url: str, ref: str | None, path: str | None, max_bytes: int) -> Snapshot:
    """The archive is cut just past `max_bytes`, for its reader to refuse."""
    if ref and not re.fullmatch(r"\w[^\s:*^~?\[\\]*", ref):
        raise SkillgroveError("git_failed", f"{ref!r} is not a git ref.", "Give a branch, a tag or a commit.")
    with tempfile.TemporaryDirectory(prefix="skillgrove-") as scratch:
        git = _Git(scratch)
        git.run("init", "--quiet", "--bare", "--template=")
        Path(scratch, "info").mkdir(exist_ok=True)
        Path(scratch, "info/attributes").write_text(_VERBATIM)
        commit = git.run("rev-parse", "--verify", f"{git.fetch(url, ref)}^{{commit}}")
        file = Path(scratch, "snapshot.zip")
        git.run("archive", "--format=zip", "-0", f"--output={file}", commit, "--", *([path] if path else []))
        with file.open("rb") as stream:
            archive = stream.read(min(file.stat().st_size, max_bytes + 1))
    return Snapshot(without_credentials(url).partition("?")[0].rstrip("/").removesuffix(".git"), commit, archive)


class _Git:
    def __init__(self, directory: str) -> None:
        # Inside a git hook these would point at the user's own repository.
        own = ("GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_QUARANTINE_PATH")
        self._env = {key: value for key, value in os.environ.items() if key not in own}
        self._env |= {"GIT_DIR": directory, "GIT_LITERAL_PATHSPECS": "1"}

    def fetch(self, url: str, ref: str | None) -> str:
        try:
            self.run("fetch", "--quiet", "--depth=1", "--no-tags", "--", url, ref or "HEAD")
        except SkillgroveError:
            # Servers give a commit by its full id at most, so a short one needs the whole history.
            if not (ref and re.fullmatch(r"[0-9a-f]{4,64}", ref)):
                raise
            self.run("fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/heads/*")
            return ref
        return "FETCH_HEAD"

    def run(self, *args: str) -> str:
        try:
            done = subprocess.run(["git", *args], env=self._env, capture_output=True, text=True, errors="replace")
        except FileNotFoundError as error:
            raise SkillgroveError("git_failed", "git is not installed.", "Install it, or import a folder.") from error
        if done.returncode:
            message = f"git {args[0]} failed: {without_credentials(' '.join(done.stderr.split()))}"
            raise SkillgroveError("git_failed", message, "Check the URL, --ref and --path, and that git can reach it.")
        return done.stdout.strip()
