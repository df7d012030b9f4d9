"""Secrets move only on proof: verify an enclave's evidence, and seal a secret to it."""

from importlib import import_module

# A command's help, and an agent's tool, need no cryptography. So each name is loaded on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from doorsign.attest.checks import Verification
    from doorsign.attest.collateral import Collateral
    from doorsign.attest.enclaves import hardware
    from doorsign.attest.exchange import Delivery, Enclave, Recipient, signed_by
    from doorsign.attest.expectations import Expectations
    from doorsign.attest.simulated import SimulatedEnclave
    from doorsign.attest.transfer import Release, release, serve
    from doorsign.attest.verifier import verify
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'exchange')}"), name)


__all__ = [
    "Collateral",
    "Delivery",
    "Enclave",
    "Expectations",
    "Recipient",
    "Release",
    "SimulatedEnclave",
    "Verification",
    "hardware",
    "release",
    "serve",
    "signed_by",
    "verify",
]
_HOMES = {
    "Collateral": "collateral",
    "Expectations": "expectations",
    "SimulatedEnclave": "simulated",
    "Verification": "checks",
    "hardware": "enclaves",
    "verify": "verifier",
} | dict.fromkeys(("Release", "release", "serve"), "transfer")
