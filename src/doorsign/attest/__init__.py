"""Secrets move only on proof: verify an enclave's evidence, and seal a secret to it."""

from doorsign import lazy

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
    __getattr__ = lazy.names(
        __name__,
        {
            "checks": "Verification",
            "collateral": "Collateral",
            "enclaves": "hardware",
            "exchange": "Delivery Enclave Recipient signed_by",
            "expectations": "Expectations",
            "simulated": "SimulatedEnclave",
            "transfer": "Release release serve",
            "verifier": "verify",
        },
    )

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
