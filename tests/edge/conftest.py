from oidc_kit import issuer, provider

__all__ = ["issuer", "provider"]
