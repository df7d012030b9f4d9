"""Two agents bargain over an invention inside an enclave. Only a deal lets anything out."""

from importlib import import_module

# A command's help needs none of these names, so each is loaded on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from doorsign.zone.brief import Brief
    from doorsign.zone.charter import Charter, fingerprint
    from doorsign.zone.party import Result, join, verify
    from doorsign.zone.server import Zone
    from doorsign.zone.terms import Deal, SignedTerms
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        homes = {"Brief": "brief", "Charter": "charter", "fingerprint": "charter"}
        homes |= {"Zone": "server", "Deal": "terms", "SignedTerms": "terms"}
        return getattr(import_module(f"{__name__}.{homes.get(name, 'party')}"), name)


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
