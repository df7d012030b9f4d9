"""A party's one connection. It is the exchange of `attest.exchange`, with more said each way.

party                                      zone
a fresh nonce                          ->
                                       <-  Welcome: evidence, and the charter under its key
Application, sealed                    ->
                                       <-  a sealed receipt: seated, or declined
                                       <-  another, when the time is up: a Deal, or NO_DEAL
the inventor's signature for a Deal    ->  only then does the investor get it
"""

import hashlib

import msgspec

from doorsign.attest.exchange import Offer
from doorsign.zone.brief import Brief

NO_DEAL = b"no deal"
CHARTER = b"doorsign charter v1\0"  # before what the zone signs


class Welcome(msgspec.Struct):
    offer: Offer
    charter: bytes
    signature: bytes


class Application(msgspec.Struct):
    brief: Brief
    key: bytes
    signature: bytes  # of `applying`


def applying(offer: Offer, brief: Brief) -> bytes:
    """An offer's key lasts for one exchange, so this is of no use in another."""
    digest = hashlib.sha256(msgspec.json.encode(brief)).digest()
    return b"doorsign zone application v1\0" + offer.key + digest


def acknowledging(deal: bytes) -> bytes:
    return b"doorsign zone deal received v1\0" + hashlib.sha256(deal).digest()
