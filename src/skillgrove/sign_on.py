"""The settings for single sign-on. Each field is also a command-line option and a `SKILLGROVE_*` variable."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SignOn:
    oidc_issuer: str | None = None
    """The OpenID Connect provider whose access tokens are accepted."""
