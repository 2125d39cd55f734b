"""What a server's metrics say about its store and its upstreams."""

from skillgrove.server.service import Service
from skillgrove.server.web.metrics import Reading


def readings(service: Service) -> list[Reading]:
    catalog, pulse = service.library.catalog, service.pulse
    servers = catalog.toolbox.servers
    withheld = catalog.toolbox.withheld_count
    return [
        Reading("skills", "Skills that are served.", len(catalog.skills)),
        Reading("trees", "Trees that are served.", len(catalog.trees)),
        Reading("tools", "Upstream tools.", {"served": len(catalog.toolbox.served), "withheld": withheld}, "state"),
        Reading(
            "upstream_up", "1 if it is connected.", {p: s.state == "ready" for p, s in servers.items()}, "upstream"
        ),
        Reading("tool_calls", "Upstream calls.", service.library.call_outcomes, "outcome", "counter"),
        Reading("store_current", "1 while private content is served.", pulse.is_current),
        Reading("store_lag_seconds", "Time since this replica last knew that it had every write.", pulse.lag),
    ]
