"""The policy file: reading it, and the one matcher that every door asks."""

from doorsign.policy.conditions import PROTOCOLS, Visit, client_address
from doorsign.policy.load import PolicyError, Problem, check, load
from doorsign.policy.rules import Policy, Rule
from doorsign.toml import read

__all__ = [
    "PROTOCOLS",
    "Policy",
    "PolicyError",
    "Problem",
    "Rule",
    "Visit",
    "check",
    "client_address",
    "load",
    "read",
]
