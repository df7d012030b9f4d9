"""Both endings, through the real zone, on Unix sockets and with keys made for the occasion."""

import json
import queue
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from threading import Thread

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from doorsign import grants
from doorsign.attest import SimulatedEnclave
from doorsign.zone import party, scripted
from doorsign.zone.brief import Brief
from doorsign.zone.charter import OTHER, Charter, Role
from doorsign.zone.server import Zone

INVENTION = b"A teapot that never drips: cut a groove under the lip of the spout.\n"
FLOOR = 40_000
CAPS = 70_000, 25_000
ENCLAVE = SimulatedEnclave()


def tell() -> None:
    print("The enclave is SIMULATED, so it protects nothing. The agents are SCRIPTED, not models.")
    print("Their moves are shown here. A real zone shows them to nobody.")
    for number, cap in enumerate(CAPS, 1):
        print(f"\n{number}. The inventor's floor is {FLOOR:,}; the investor's cap, {cap:,}\n")
        _say("Each verifies the zone with a fresh nonce, and seals its brief to it.")
        results = _negotiate(cap)
        for role, result in results.items():
            _say(f"The {role} is told: {result.outcome}")
        if deal := results["investor"].deal:
            is_genuine = deal.signed.check(ENCLAVE.expectations(), invention=deal.invention)
            _say(f"\nThe investor opens: {deal.invention.decode().strip()}")
            _say(f"\nThe signed terms are {'genuine' if is_genuine else 'refused'}:")
            _say(deal.signed.terms)
        else:
            _say("\nThat is all that either learns. The investor never sees the invention.")


def _say(text: object) -> None:
    print(textwrap.indent(str(text), "    "), flush=True)


def _negotiate(cap: int) -> dict[Role, party.Result]:
    keys = {role: Ed25519PrivateKey.generate() for role in OTHER}
    names = {r: grants.fingerprint(key.public_key().public_bytes_raw()) for r, key in keys.items()}

    def answer(state: scripted.State) -> bytes:
        move = scripted.haggle(state)
        words = f"offers {move['price']:,}" if "price" in move else "accepts"
        _say(f"round {state['round']}: the {state['you']}'s agent {words}")
        return scripted.response(scripted.completion(json.dumps(move)))

    with (
        tempfile.TemporaryDirectory(prefix="doorsign-demo-") as folder,
        scripted.serving(f"unix:{folder}/model", answer) as url,
        ThreadPoolExecutor() as pool,
    ):
        charter = Charter(
            inventor=names["inventor"],
            investor=names["investor"],
            currency="EUR",
            model="scripted",
            model_url=url,
            rounds=4,
            seconds=2,
        )
        ready: queue.Queue[str] = queue.Queue()
        arguments = f"unix:{folder}/zone", ready.put
        zone = Thread(target=Zone(charter, ENCLAVE).run, args=arguments, daemon=True)
        zone.start()
        address = ready.get(timeout=30)

        def take_part(role: Role) -> party.Result:
            brief = Brief(
                role=role,
                other=names[OTHER[role]],
                limit=FLOOR if role == "inventor" else cap,
                currency=charter.currency,
                model=charter.model,
                model_url=url,
                invention=INVENTION if role == "inventor" else b"",
            )
            return party.join(address, brief, keys[role], ENCLAVE.expectations())

        results = dict(zip(OTHER, pool.map(take_part, OTHER), strict=True))
        zone.join(5)
        return results
