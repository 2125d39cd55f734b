"""Names that are close to one that does not exist."""

from collections.abc import Collection

from rapidfuzz import fuzz, process


def did_you_mean(wanted: str, names: Collection[str]) -> str:
    """A question with a space after it, or nothing."""
    wanted, names = wanted[:128], list(names) if not isinstance(names, list) else names
    # A cheap pass narrows a large library down for the scorer that also knows parts and reordered words.
    close = [match[0] for match in process.extract(wanted, names, scorer=fuzz.ratio, limit=20)]
    close += [candidate for candidate in names if wanted in candidate][:20] if len(wanted) > 2 else []
    nearest = process.extract(wanted, list(dict.fromkeys(close)), scorer=fuzz.WRatio, limit=3, score_cutoff=65)
    return f"Did you mean {', '.join(repr(match[0]) for match in nearest)}? " if nearest else ""
