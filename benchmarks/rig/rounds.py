"""Timing requests in rounds that take turns."""

from statistics import median

from rig.processes import cpu_seconds


def cost(server, requests):
    """The server's CPU seconds for one request. Replies are checked afterwards, and a wrong one ends the section."""
    requests = list(requests)
    server.channel.open()
    before = cpu_seconds(server.process)
    replies = [server.channel.send(request) for request in requests]
    spent = cpu_seconds(server.process) - before
    for request, reply in zip(requests, replies, strict=True):
        request.checked(*reply)
    return spent / len(requests)


def interleaved(rounds, contenders):
    """Runs each once a round, with another going first each time, and gives each one's median.

    A contender gives a number, or a tuple of numbers that each get a median.
    """
    names, results = list(contenders), {name: [] for name in contenders}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(contenders[name]())
    return {
        name: tuple(map(median, zip(*found, strict=True))) if isinstance(found[0], tuple) else median(found)
        for name, found in results.items()
    }


def costs(rounds, work):
    """For each name in `work`, a server and a function that makes one round's requests."""
    return interleaved(rounds, {name: lambda job=job: cost(job[0], job[1]()) for name, job in work.items()})
