"""Which `Host` and `Origin` headers are accepted, so that a web page cannot reach the server through a browser."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from functools import lru_cache

from skillgrove.errors import SkillgroveError
from skillgrove.packages.findings import excerpt

_AUTHORITY = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::(?P<port>\d{1,5}))?")


class HostRules:
    def __init__(self, bound: str, hosts: Iterable[str], origins: Iterable[str]) -> None:
        self.origins = [_origin_setting(origin) for origin in origins]
        self._exposed = not is_loopback(bound)
        self._names = {bound.lower(), *map(_host_setting, hosts)}
        if self._exposed:
            self._names.add(socket.gethostname().lower())
        self.check = lru_cache(maxsize=256)(self._check)

    def _check(self, host: str, origin: str | None) -> None:
        name, port = _split(host)
        # Rebinding needs a name that the attacker controls, so a bare address is always the caller's own choice.
        if not (name in self._names or is_loopback(name) or (self._exposed and _address(name))):
            hint = "If that is this server's name, start it with --allow-host NAME."
            raise SkillgroveError("host_not_allowed", f"This server does not answer to the host {excerpt(host)}.", hint)
        if origin is None or origin.lower() in self.origins:
            return
        scheme, _, authority = origin.lower().partition("://")
        origin_name, origin_port = _split(authority)
        same_machine = origin_name == name or (is_loopback(origin_name) and is_loopback(name))
        if not (scheme in ("http", "https") and same_machine and origin_port == port):
            hint = "If that site may use this server, start it with --allow-origin ORIGIN."
            raise SkillgroveError("origin_not_allowed", f"Pages from {excerpt(origin)} may not call this server.", hint)


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _split(authority: str) -> tuple[str, str | None]:
    parts = _AUTHORITY.fullmatch(authority.lower())
    return (parts["v6"] or parts["name"].removesuffix("."), parts["port"]) if parts else ("?", None)


def _host_setting(text: str) -> str:
    name, _ = _split(text.strip().rpartition("://")[2].rstrip("/"))
    if name == "?":
        hint = "Give one name, such as skills.example.com, and repeat the option for more."
        raise SkillgroveError("invalid_setting", f"--allow-host {text!r} is not a host name.", hint)
    return name


def _origin_setting(text: str) -> str:
    origin = text.strip().lower().rstrip("/")
    scheme, separator, authority = origin.partition("://")
    if not (scheme and separator) or _split(authority)[0] == "?":
        hint = "Give a scheme and a host, such as https://app.example.com."
        raise SkillgroveError("invalid_setting", f"--allow-origin {text!r} is not an origin.", hint)
    return origin
