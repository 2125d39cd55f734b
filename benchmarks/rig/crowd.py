"""Many connections at once, from one process."""

import asyncio
import random
import resource
import time
from dataclasses import dataclass
from statistics import quantiles
from urllib.parse import urlsplit

import httptools
import uvloop

from rig.processes import cpu_seconds

CHECKED = 0.02
"""The share of replies whose whole content is checked, afterwards. Every reply's status is."""


@dataclass(frozen=True)
class Outcome:
    rate: float
    cpu: float
    """The server's, for one request."""
    p50: float
    p99: float


def crowd(server, tokens, requests, seconds, rate=None):
    """One connection for each token. With `rate`, in all, a request that is held up is timed from when it was due.

    Without it, each connection sends again as soon as it is answered. `requests` is drawn from at random.
    """
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65_536), hard))
    return uvloop.run(_crowd(server, tokens, requests, seconds, rate))


async def _crowd(server, tokens, requests, seconds, rate):
    address, times, kept = urlsplit(server.url), [], []
    encoded = [(request, _encode(request, address.netloc)) for request in requests]
    connect = asyncio.get_running_loop().create_connection
    links = [(await connect(_Link, address.hostname, address.port))[1] for _ in tokens]

    async def ask(link, token):
        request, (line, rest) = random.choice(encoded)
        status, body = await link.send(b"%bauthorization: Bearer %b\r\n%b" % (line, token.encode(), rest))
        if status != request.status or random.random() < CHECKED:
            kept.append((request, status, body))

    async def keep_asking(link, token):
        due = begun
        while (due := due + random.expovariate(rate / len(links)) if rate else time.perf_counter()) < begun + seconds:
            if (early := due - time.perf_counter()) > 0:
                await asyncio.sleep(early)
                due = time.perf_counter()
            await ask(link, token)
            times.append(time.perf_counter() - due)

    await asyncio.gather(*map(ask, links, tokens))
    before, begun = cpu_seconds(server.process), time.perf_counter()
    await asyncio.gather(*map(keep_asking, links, tokens))
    taken, spent = time.perf_counter() - begun, cpu_seconds(server.process) - before
    for link in links:
        link.transport.close()
    for request, *reply in kept:
        request.checked(*reply)
    cuts = quantiles(times, n=100)
    return Outcome(len(times) / taken, spent / len(times), cuts[49], cuts[98])


def _encode(request, host):
    body = request.body or b""
    headers = {"host": host, "accept": "application/json, text/event-stream", "content-length": len(body)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers | request.headers).items())
    return f"{request.method} {request.path} HTTP/1.1\r\n".encode(), f"{lines}\r\n".encode() + body


class _Link(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self._parser, self._reply = transport, httptools.HttpResponseParser(self), None

    def send(self, message):
        self._reply, self._parts = asyncio.get_running_loop().create_future(), []
        self.transport.write(message)
        return self._reply

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_body(self, part):
        self._parts.append(part)

    def on_message_complete(self):
        self._reply.set_result((self._parser.get_status_code(), b"".join(self._parts)))

    def connection_lost(self, error):
        if self._reply and not self._reply.done():
            self._reply.set_exception(error or ConnectionResetError())
