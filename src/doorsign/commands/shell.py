"""Follow a script as Bash would run it, taking every branch."""

import os
import time
from collections.abc import Mapping, Sequence

from tree_sitter import Node

from doorsign.commands import programs, security, syntax, unknown
from doorsign.commands.context import Context
from doorsign.commands.expand import Expander, text_of
from doorsign.commands.options import Options
from doorsign.commands.reach import UNKNOWN, Reach
from doorsign.commands.variables import Variables

SECONDS = 1.0  # of the processor's time, so that a busy machine reads as much as an idle one

_BRANCHES = ("if_statement", "case_statement")
_WORDS = ("word", "string", "raw_string", "concatenation", "expansion", "simple_expansion")


def reach_of(
    command: str, env: Mapping[str, str], cwd: str, started: float = float("inf")
) -> Reach:
    """Never raises. On a fault or at the deadline, all of the command is unclear."""
    context = context_for(env, cwd)
    context.command, context.started = command, started
    try:
        context.shell(command)
        if context.reach.vague:
            context.reach.unclear += [command, *context.values_named(command)]
    except Exception:
        context.reach.unclear.append(command)
        context.reach.aims += security.unread(command)
        context.reach.astray = True
        context.reach.programs.append(f"command:unread {unknown.digest([command])}")
    return context.reach


def context_for(env: Mapping[str, str], cwd: str) -> Context:
    """One that can read scripts, until the deadline."""
    context = Context(env, cwd, _interpret)
    context.deadline = time.thread_time() + SECONDS
    return context


def _interpret(script: str, arguments: Sequence[str], context: Context) -> str | None:
    return _Shell(context, Variables(context), {}).script(script, arguments)


class _Shell:
    """Each method that follows a statement returns its output, where that is known."""

    def __init__(self, context: Context, variables: Variables, functions: dict[str, Node]) -> None:
        self._context, self._variables, self._functions = context, variables, functions
        self._words = Expander(
            variables.get, lambda node: self._subshell()._each(node), context.spend
        )

    def script(self, text: str, arguments: Sequence[str] | None = None) -> str | None:
        if arguments is not None:
            self._variables.arguments = list(arguments)
        root = syntax.parse(text, self._context.deadline)
        if root.has_error:
            self._context.reach.unclear.append(text)
        return self._each(root, self._context.stdin)

    def _subshell(self) -> "_Shell":
        child = self._context.child()
        return _Shell(child, self._variables.copy(child), dict(self._functions))

    def _each(self, node: Node, stdin: str | None = None) -> str | None:
        outputs = [self._follow(child, stdin) for child in node.named_children]
        return None if None in outputs else "".join(output or "" for output in outputs)

    def _follow(self, node: Node, stdin: str | None, redirects: Sequence[Node] = ()) -> str | None:
        self._context.spend()
        field = node.child_by_field_name
        match node.type:
            case "redirected_statement":
                own = [c for c in node.named_children if c.type.endswith("_redirect")]
                if body := field("body"):
                    return self._follow(body, stdin, [*own, *redirects])
                return self._redirected(None, stdin, own)
            # The grammar puts a redirection around a whole list. It belongs to the last command.
            case "pipeline":
                *before, last = node.named_children
                for stage in before:
                    stdin = self._subshell()._follow(stage, stdin)
                return self._subshell()._follow(last, stdin, redirects)
            case "list":
                *before, last = node.named_children
                for statement in before:
                    self._follow(statement, stdin)
                optional = any(child.type == "||" for child in node.children)
                self._variables.branching += optional
                self._follow(last, stdin, redirects)
                self._variables.branching -= optional
            case "command":
                own = node.children_by_field_name("redirect")
                return self._redirected(node, stdin, [*own, *redirects])
            case _ if redirects:
                return self._redirected(node, stdin, redirects)
            case "subshell" | "command_substitution" | "process_substitution":
                return self._subshell()._each(node, stdin)
            case "variable_assignment":
                self._variables.set(*self._variables.assigned(node, self._words))
                return ""
            case "declaration_command":
                self._variables.declare(node, self._words)
            case "unset_command":
                for name in map(text_of, node.named_children):
                    self._variables.unset(name)
            case "function_definition" if (name_node := field("name")) and (body := field("body")):
                self._functions[text_of(name_node)] = body
            case "for_statement" if (name_node := field("variable")) and (body := field("body")):
                listed = node.children_by_field_name("value")
                given = self._variables.arguments or [UNKNOWN]
                for value in self._words.fields(*listed) if listed else given:
                    self._variables.set(text_of(name_node), [value])
                    self._each(body)
            case "while_statement":
                for line in (stdin or UNKNOWN).splitlines():  # as `while read` takes them
                    self._each(node, line)
            case "file_redirect" if destination := field("destination"):  # as in $(< file)
                return self._context.read(self._words.value(destination))
            case "comment":
                return ""
            case kind if kind in _WORDS:
                self._words.value(node)
            case kind:
                self._variables.branching += kind in _BRANCHES
                output = self._each(node, stdin)
                self._variables.branching -= kind in _BRANCHES
                return output if kind == "compound_statement" else None
        return None

    def _redirected(
        self, body: Node | None, stdin: str | None, redirects: Sequence[Node]
    ) -> str | None:
        written: dict[str, str | None] = {}  # each path, with what stays in it
        arguments: list[str] = []  # those that come after a redirection
        following: list[Node] = []  # the rest of a here-document's first line
        for node in (queue := list(redirects)):
            parts = {child.type: child for child in node.children}
            if node.type == "herestring_redirect":
                stdin = self._words.value(node.named_children[-1]) + "\n"
            elif node.type == "heredoc_redirect":
                text = parts.get("heredoc_body")
                literal = not text_of(parts["heredoc_start"]).isidentifier()
                stdin = text_of(text) if text and literal else self._words.value(text)
                queue += node.children_by_field_name("redirect")
                arguments += self._words.fields(*node.children_by_field_name("argument"))
                following += node.children_by_field_name("right")
                following += [parts["pipeline"]] if "pipeline" in parts else []
            elif names := self._words.fields(*node.children_by_field_name("destination")):
                arguments += names[1:]
                path = self._context.path(names[0])
                if "<" in parts:
                    stdin = self._context.read(path)
                    self._context.reach.shown.append(path)
                elif not names[0].isdigit() and not path.startswith("/dev/"):
                    written[path] = self._context.read(path) if ">>" in parts else ""

        if body and body.type == "command":
            output = self._command(body, stdin, arguments)
        else:
            output = self._follow(body, stdin) if body else stdin
        for path, kept in written.items():
            known = kept is not None and output is not None
            self._context.reach.changed[path] = f"{kept}{output}" if known else None
        for statement in following:
            output = self._follow(statement, output)
        return None if written else output

    def _command(self, node: Node, stdin: str | None, more: Sequence[str]) -> str | None:
        name = node.child_by_field_name("name")
        argv = self._words.fields(*filter(None, [name]), *node.children_by_field_name("argument"))
        argv += more
        prefixes = (child for child in node.children if child.type == "variable_assignment")
        assigned = (self._variables.assigned(child, self._words) for child in prefixes)
        context = self._context.child({name: "".join(values[:1]) for name, values in assigned})
        context.stdin = stdin
        match argv:
            case []:
                pass
            case [function, *arguments] if function in self._functions:
                outer, self._variables.arguments = self._variables.arguments, arguments
                output = self._follow(self._functions[function], context.stdin)
                self._variables.arguments = outer
                return output
            case ["cd" | "pushd", *arguments]:
                self._cd(Options(arguments).operand(0) or "~")
            case ["eval", *arguments]:
                return self.script(" ".join(arguments))
            case ["source" | ".", file, *_] if (text := context.read(file)) is not None:
                self._source(text, argv)
            case ["set", *arguments]:
                self._variables.export_all |= (
                    Options(arguments).has("a") or "allexport" in arguments
                )
            case ["read", *arguments]:
                names = Options(arguments, "adnNptu").operands
                values = (context.stdin or UNKNOWN).split(None, len(names) - 1)
                for variable, value in zip(names, values + [UNKNOWN] * len(names), strict=False):
                    self._variables.set(variable, [value.strip()])
            case ["trap" | "alias", *arguments]:
                for script in arguments[:1]:
                    context.shell(script.partition("=")[2] if argv[0] == "alias" else script)
            case _:
                return programs.run(argv, context)
        return None

    def _cd(self, folder: str) -> None:
        context, path = self._context, self._context.path(folder)
        # After a call, a host with a lasting shell gives the folder where the call ended.
        is_there = context.cwd.endswith("/" + os.path.normpath(folder)) and not os.path.isdir(path)
        if not is_there:
            context.cwd = UNKNOWN if folder == "-" else path

    def _source(self, text: str, argv: Sequence[str]) -> None:
        """Followed for its variables and its clients. Its other programs count as one."""
        reach = self._context.reach
        known, unclear, vague = len(reach.programs), len(reach.unclear), reach.vague
        self.script(text)
        del reach.unclear[unclear:]
        reach.vague = vague
        if len(reach.programs) > known:
            reach.programs[known:] = [f"command:{self._context.path(argv[1])}"]
