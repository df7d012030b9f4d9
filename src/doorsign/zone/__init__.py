"""Two agents bargain over an invention inside an enclave. Only a deal lets anything out."""

from doorsign import lazy

# A command's help needs none of these names, so each is loaded on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from doorsign.zone.brief import Brief
    from doorsign.zone.charter import Charter, fingerprint
    from doorsign.zone.party import Result, join, verify
    from doorsign.zone.server import Zone
    from doorsign.zone.terms import Deal, SignedTerms
else:
    __getattr__ = lazy.names(
        __name__,
        {
            "brief": "Brief",
            "charter": "Charter fingerprint",
            "party": "Result join verify",
            "server": "Zone",
            "terms": "Deal SignedTerms",
        },
    )

__all__ = [
    "Brief",
    "Charter",
    "Deal",
    "Result",
    "SignedTerms",
    "Zone",
    "fingerprint",
    "join",
    "verify",
]
