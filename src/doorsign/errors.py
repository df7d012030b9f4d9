"""What doorsign raises on purpose."""


class DoorsignError(ValueError):
    """Bad input or an unusable set-up. The message names the cause and what to try."""


class MissingExtraError(DoorsignError, ImportError):
    """Programs may catch it as either."""


class Extra:
    """Around the imports that an extra provides: `with Extra("attest"): import cbor2`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ModuleNotFoundError):
            line = f"pip install '.[{self._name}]'"
            raise MissingExtraError(
                f"the module {error.name} is missing: in doorsign's clone, run {line}"
            )
