"""Skill names."""

import hashlib
import re
import unicodedata

MAX_NAME_LENGTH = 64
_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")


def is_name(text: str) -> bool:
    return len(text) <= MAX_NAME_LENGTH and _NAME.fullmatch(text) is not None


def slug(text: str) -> str:
    """The nearest valid name, or "" if `text` has no Latin letter or digit."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", text[:1024].casefold()) if not unicodedata.combining(c))
    return "-".join(re.findall(r"[a-z0-9]+", letters))[:MAX_NAME_LENGTH].rstrip("-")


def derive_name(written: str, folder: str) -> str:
    """A valid name from what the author wrote, else from the folder, else a stable stand-in."""
    fingerprint = hashlib.sha256((written or folder).encode(errors="replace")).hexdigest()[:8]
    return slug(written) or slug(folder) or f"skill-{fingerprint}"
