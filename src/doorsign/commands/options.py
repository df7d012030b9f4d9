"""A program's options, split as getopt would, without knowing all of them."""

from collections.abc import Sequence


class Options:
    """`short` lists the letters that take a value, and `long` the long names that do.

    With `leading`, options end at the first operand, as a wrapper's do.
    """

    def __init__(
        self, words: Sequence[str], short: str = "", long: str = "", leading: bool = False
    ) -> None:
        self.pairs: list[tuple[str, str]] = []
        self.operands: list[str] = []
        self.passed_on: list[str] = []  # what follows "--"
        valued = long.split()
        rest = iter(words)
        for word in rest:
            if word == "--":
                self.passed_on = list(rest)
                self.operands += self.passed_on
            elif word.startswith("--"):
                name, equals, value = word[2:].partition("=")
                self.pairs.append((name, value if equals or name not in valued else next(rest, "")))
            elif word.startswith("-") and word != "-":
                for at, letter in enumerate(word[1:], 2):
                    if letter in short:
                        self.pairs.append((letter, word[at:] or next(rest, "")))
                        break
                    self.pairs.append((letter, ""))
            else:
                self.operands += [word, *rest] if leading else [word]

    def all(self, *names: str) -> list[str]:
        return [value for name, value in self.pairs if name in names]

    def last(self, *names: str) -> str:
        return (self.all(*names) or [""])[-1]

    def has(self, *names: str) -> bool:
        return bool(self.all(*names))

    def operand(self, index: int) -> str:
        return self.operands[index] if index < len(self.operands) else ""
