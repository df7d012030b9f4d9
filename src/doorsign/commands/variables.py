"""A shell's variables and arguments. Each is a list of strings, as an array is."""

from tree_sitter import Node

from doorsign.commands.context import Context
from doorsign.commands.expand import Expander, text_of


class Variables:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._values: dict[str, list[str]] = {}
        self.arguments: list[str] = []
        self.export_all = False
        self.branching = 0  # how many branches are open that may not be taken

    def copy(self, context: Context) -> "Variables":
        copy = Variables(context)
        copy._values, copy.arguments = dict(self._values), self.arguments
        return copy

    def get(self, name: str) -> list[str] | None:
        if name.isdigit():
            return self.arguments[int(name) - 1 : int(name)] or None
        if name in ("@", "*"):
            return self.arguments
        if name == "PWD":
            return [self._context.cwd]
        if name in self._values:
            return self._values[name]
        return [self._context.env[name]] if name in self._context.env else None

    def set(self, name: str, values: list[str], export: bool = False) -> None:
        if self.branching:  # another branch may overwrite it here, and not when it runs
            self._context.reach.unclear += [*values, *(self.get(name) or ())]
        self._values[name] = values
        if export or self.export_all or name in self._context.env:
            self._context.export({name: "".join(values[:1])})

    def unset(self, name: str) -> None:
        self._values[name] = []
        self._context.env.pop(name, None)

    def assigned(self, node: Node, words: Expander) -> tuple[str, list[str]]:
        """The name and the new value that an assignment gives."""
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        assert name
        appends = any(child.type == "+=" for child in node.children)
        before = (self.get(text_of(name)) or []) if appends else []
        if value and value.type == "array":
            return text_of(name), before + words.fields(*value.named_children)
        return text_of(name), ["".join(before[:1]) + words.value(value)]

    def declare(self, node: Node, words: Expander) -> None:
        export = text_of(node).startswith(("export", "declare -x"))
        for child in node.named_children:
            if child.type == "variable_assignment":
                self.set(*self.assigned(child, words), export)
                continue
            for word in words.fields(child):
                name, equals, value = word.partition("=")
                if values := [value.strip("\"'")] if equals else self.get(name):
                    self.set(name, values, export)
