"""Starting an upstream's process, and ending it with everything that it started."""

import asyncio
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import psutil

from skillgrove.upstreams.entries import Stdio
from skillgrove.upstreams.failures import UpstreamError

MARK = "SKILLGROVE_UPSTREAM"
"""Set in each upstream's environment. Descendants inherit it, so it finds those that have left the process group."""

# Short, because a client gives Skillgrove itself about two seconds to end.
_AFTER_EOF_SECONDS, _AFTER_TERM_SECONDS = 0.5, 0.7
# If Skillgrove is killed outright, this sees its input close, and ends the group in its place.
_GUARD = 'read _; sleep 1; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'


@asynccontextmanager
async def running(command: Stdio, protocol: asyncio.SubprocessProtocol) -> AsyncIterator[asyncio.SubprocessTransport]:
    loop, mark = asyncio.get_running_loop(), secrets.token_hex(8)
    is_bare = not os.path.dirname(command.command)
    program = shutil.which(command.command, path=command.env.get("PATH")) if is_bare else command.command
    hint = "Check its `command` and `cwd`. A client started from the desktop may have a shorter PATH than your shell."
    if program is None:
        raise UpstreamError("upstream_unavailable", "cannot be started", hint, output=f"{command.command}: not found")
    if command.cwd and not os.path.isdir(command.cwd):
        raise UpstreamError("upstream_unavailable", "cannot be started", hint, output=f"{command.cwd}: no such folder")
    process = guard = None
    try:
        with anyio.CancelScope(shield=True):  # Or a process could be started and not be known.
            try:
                environment = {**command.env, MARK: mark}
                process, _ = await loop.subprocess_exec(
                    lambda: protocol, program, *command.args, env=environment, cwd=command.cwd, start_new_session=True
                )
                guard = _guard(process.get_pid())
            except (OSError, ValueError) as error:
                output = f"{command.command}: {getattr(error, 'strerror', None) or error}"
                raise UpstreamError("upstream_unavailable", "cannot be started", hint, output=output) from None
        assert process
        yield process
    finally:
        with anyio.CancelScope(shield=True):
            if process:
                await _end(process, mark)
            if guard:
                guard.kill()
                guard.communicate()


def _guard(group: int) -> subprocess.Popen[bytes] | None:
    if sys.platform == "win32":
        return None
    quiet = subprocess.DEVNULL
    command, environment = ["/bin/sh", "-c", _GUARD, str(group)], {"PATH": os.defpath}
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=environment, start_new_session=True
    )


async def _end(process: asyncio.SubprocessTransport, mark: str) -> None:
    """Close its input, then ask, then force."""
    leader = process.get_pid()
    family = await asyncio.to_thread(_family, leader, mark)  # While parents still lead to their children.
    if stdin := process.get_pipe_transport(0):
        stdin.close()
    await _gone(family, _AFTER_EOF_SECONDS)
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        family = {member for member in family if _is_alive(member)} | await asyncio.to_thread(_family, leader, mark)
        if not family:
            break
        for member in family:
            with suppress(psutil.Error):
                stop(member)
        await _gone(family, _AFTER_TERM_SECONDS)
    with anyio.move_on_after(_AFTER_TERM_SECONDS):
        while process.get_returncode() is None:
            await asyncio.sleep(0.005)
    process.close()


def _family(leader: int, mark: str) -> set[psutil.Process]:
    members: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            in_session = sys.platform != "win32" and os.getsid(pid) == leader
            if process not in members and (in_session or process.environ().get(MARK) == mark):
                members.update((process, *process.children(recursive=True)))
    return set(filter(_is_alive, members))


async def _gone(family: set[psutil.Process], seconds: float) -> None:
    with anyio.move_on_after(seconds):
        while any(map(_is_alive, family)):
            await asyncio.sleep(0.01)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
