"""`skillgrove mcp`."""

from dataclasses import replace
from pathlib import Path

from skillgrove.cli import progress
from skillgrove.cli.options import DataDir, McpConfig, ModelsFile, SemanticModel, ServerLimits
from skillgrove.cli.serving_report import Report
from skillgrove.cli.starting import begin, settle_memory
from skillgrove.packages.surfaces import Surface


def mcp(
    *dirs: Path,
    surface: Surface = "mcp",
    tree: str | None = None,
    data_dir: DataDir = None,
    mcp_config: McpConfig = None,
    models: ModelsFile = None,
    semantic_model: SemanticModel = None,
    limits: ServerLimits = None,
) -> None:
    """Serve skills and tools over stdio, to the MCP client that starts this command. No token is needed.

    Args:
        dirs: Folders to search for skills. If two skills have one name, the earlier folder wins.
        surface: Offer the skills that apply to this surface.
        tree: Serve only this tree, as /mcp/TREE does.
    """
    setup = replace(
        begin(dirs, data_dir, mcp_config, models, limits), on_change="accept", semantic_model=semantic_model
    )
    from skillgrove.server.mcp import local_stdio
    from skillgrove.server.service import open_service

    report = Report(setup.roots, err=True)
    with open_service(setup, report) as service:
        report.started(service.load(progress.track), service.registry.pushed_count, {})
        settle_memory()
        service.watcher.start()
        local_stdio.run(service, surface, tree)
