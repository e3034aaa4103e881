"""`$name` in a protocol file. A parameter is put in at once; a variable leaves a blank to fill."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any, get_args, get_origin

from msgspec import Struct

from trialrig.devices.scenes import WORDS
from trialrig.errors import BadInput, unknown
from trialrig.formats.schema import UNREAD, Reader, Reads, Use, fields, leaf, members, required
from trialrig.formats.yaml_file import Node
from trialrig.runner.protocol.variables import Variable, read_variable

Values = Mapping[str, Any]
UNKNOWN: Any = object()  # what only the task will know
# `$$`, `${name}` or `$name`. Chinese and Japanese have no spaces, so a name ends where they begin.
NAME_IN_TEXT = re.compile(r"\$(?:\$|\{(\w+)\}|((?!\d)(?:[^\W\u0530-\uffff]+|\w+)))")


class Blank:
    """The place of a variable. `read` turns its logged value into what the place takes."""

    def __init__(
        self, name: str, read: Callable[[Any], Any], known: list[Any], listed: bool = False
    ) -> None:
        self.name = name
        self.read = read
        self.listed = listed
        self.known = known  # what it can be: every allowed value, or a distribution's bounds


class Unbuilt(Struct):
    """A struct that checks its own fields, and so cannot be made until its blanks are filled."""

    struct: Any
    values: dict[str, Any]


class TextWithBlanks(Struct):
    """A text with blanks in it."""

    parts: tuple[Any, ...]


def struct_fields(value: Any) -> tuple[Any, dict[str, Any]]:
    if isinstance(value, Unbuilt):
        return value.struct, value.values
    return type(value), {name: getattr(value, name) for name in value.__struct_fields__}


def blanks(value: Any) -> Iterator[Blank]:
    """Every blank in a value that was read from the file."""
    if isinstance(value, Blank):
        yield value
    elif isinstance(value, Struct):
        yield from blanks(tuple(struct_fields(value)[1].values()))
    elif type(value) in (tuple, dict):
        for item in (*value, *value.values()) if type(value) is dict else value:
            yield from blanks(item)


def leaves(value: Any) -> Iterator[Any]:
    """All that the items of a list, or the values of a mapping, can be before a run."""
    if isinstance(value, Blank):
        yield from leaves(tuple(value.known))
    elif type(value) in (tuple, dict):
        for item in value.values() if type(value) is dict else value:
            yield from leaves(item)
    else:
        yield value


def structs_in(value: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The type and the fields of every struct that a value can have, at any depth."""
    for item in leaves(value):
        if isinstance(item, Struct):
            yield (found := struct_fields(item))
            yield from structs_in(found[1])


def filler(value: Any) -> Callable[[Values], Any]:
    """A function that fills a value's blanks. It is made once, so each trial pays little."""
    if next(blanks(value), None) is None:
        return lambda values: value
    if isinstance(value, Blank):
        return lambda values: value.read(values[value.name])
    if isinstance(value, TextWithBlanks):
        parts = filler(value.parts)
        return lambda values: "".join(parts(values))
    if isinstance(value, tuple):
        items = [filler(item) for item in value]
        return lambda values: tuple([fill(values) for fill in items])
    if isinstance(value, dict):
        pairs = [(filler(key), filler(item)) for key, item in value.items()]
        return lambda values: {
            name: item(values) for key, item in pairs if (name := key(values)) is not None
        }
    struct, given = struct_fields(value)
    opened = [(name, filler(item)) for name, item in given.items() if any(blanks(item))]

    def fill_struct(values: Values) -> Any:
        filled = given.copy()
        for name, fill in opened:
            filled[name] = fill(values)
        return struct(**filled)

    return fill_struct


def foreseer(value: Any) -> Callable[[int], Any]:
    """A function that gives a value with each blank at its `turn`-th known value, less whatever
    cannot be known. It is made once, as a table may have thousands of turns."""
    if next(blanks(value), None) is None:
        return lambda turn: value
    if isinstance(value, Blank):
        known = value.known or [UNKNOWN]
        return lambda turn: known[turn % len(known)]
    if isinstance(value, TextWithBlanks):
        parts, count = foreseer(value.parts), len(value.parts)
        return lambda turn: "".join(seen) if len(seen := parts(turn)) == count else UNKNOWN
    if isinstance(value, tuple):
        items = [foreseer(item) for item in value]
        return lambda turn: tuple([seen for see in items if (seen := see(turn)) is not UNKNOWN])
    if isinstance(value, dict):
        pairs = [(foreseer(key), foreseer(item)) for key, item in value.items()]
        return lambda turn: {
            name: seen
            for key, item in pairs
            if (seen := item(turn)) is not UNKNOWN and (name := key(turn)) is not None
        }
    return _struct_foreseer(*struct_fields(value))


def _struct_foreseer(struct: Any, given: dict[str, Any]) -> Callable[[int], Any]:
    opened = {name: foreseer(item) for name, item in given.items() if any(blanks(item))}
    stand_ins = getattr(struct, "stand_ins", {})
    fixed = {name: item for name, item in given.items() if name not in opened}
    fixed |= {name: stand_ins[name] for name in opened if name in stand_ins}
    lengths = {
        name: len(get_args(kind))
        for name in opened
        for kind in members(fields(struct)[name])
        if get_origin(kind) is tuple and ... not in get_args(kind)
    }
    needed = set(required(struct))
    if any(not blank.known for blank in blanks(given.get("line", given.get("polygon")))):
        return lambda turn: UNKNOWN  # without one of its points it would be another figure

    def see(turn: int) -> Any:
        seen = fixed.copy()
        for name, see_item in opened.items():
            known = see_item(turn)
            if known is not UNKNOWN and (name not in lengths or len(known) == lengths[name]):
                seen[name] = known
        return struct(**seen) if needed <= seen.keys() else UNKNOWN

    return see


class TemplateReader(Reader):
    """Reads a protocol's document, in which any value or key may be a `$name`."""

    def __init__(
        self, document: Node, files: Mapping[str, PurePath] | None, logged: bool = False
    ) -> None:
        """`files` are those that a task may name; None if they cannot be checked."""
        super().__init__()
        self._params = document.get("params").entries
        self._files = files
        self._logged = logged
        self._verbatim = False
        self.variables: dict[str, Variable] = {}
        self._declared = document.get("variables").entries
        for name, node in self._declared.items():
            if name in self._params:
                self.note(node.where, f"{name!r} is both a parameter and a variable. Rename one.")
            try:
                self.variables[name] = read_variable(node, self._param)
            except BadInput as error:
                self.note(node.where, error)

    def read(self, node: Node, kind: Any) -> Any:
        text = node.value
        if isinstance(text, str) and "$" in text and not self._verbatim and leaf(kind) == WORDS:
            return self._sentence(text, node.where)
        if self._verbatim or kind is Node or not isinstance(text, str) or text[:1] != "$":
            return super().read(node, kind)
        name, dot, edge = text[1:].partition(".")
        if not name.isidentifier():
            return self._as_written(Node(text.replace("$$", "$", 1), node.where), kind)
        if name in self._params:
            return self._as_written(_with_edge(self._params[name], dot + edge, node), kind)
        if name in self.variables:
            return self._blank(name, dot + edge, node, kind)
        if name in self._declared:
            return UNREAD
        known = [*self._params, *self._declared]
        return self.note(node.where, unknown("parameter or variable", name, known))

    def _leaf(self, node: Node, reads: Reads) -> Any:
        value = super()._leaf(node, reads)
        if reads.names == "input" and value is not UNREAD and str(node.value).endswith(".done"):
            self.uses.append(Use("slider or entry", str(value), node.where))
        return value

    def _sentence(self, text: str, where: str) -> Any:
        parts: list[Any] = []
        end = 0
        for found in NAME_IN_TEXT.finditer(text):
            name = found[1] or found[2]
            if name in self._params or name in self._declared:
                word = self._word(Node(f"${name}", where), self.variables.get(name))
            elif not name:
                word = "$"
            elif self._logged:  # it was shown as it is written
                word = found[0]
            else:
                mistake = unknown("parameter or variable", name, [*self._params, *self._declared])
                word = self.note(where, f"{mistake} For a dollar sign in a text, write $$.")
            parts += [text[end : found.start()], word]
            end = found.end()
        parts = [part for part in (*parts, text[end:]) if part != ""]
        if UNREAD in parts:
            return UNREAD
        if not any(blanks(tuple(parts))):
            return "".join(parts)
        return TextWithBlanks(tuple(parts)) if len(parts) > 1 else parts[0]

    def _word(self, node: Node, variable: Variable | None) -> Any:
        word = self.read(node, str)
        if isinstance(word, Blank) and variable and variable.kind == "number":
            word.read = lambda size: f"{size:.15g}"  # 0.1 + 0.2 is 0.3
        return word

    def _mapping(self, node: Node, key_kind: Any, kind: Any) -> dict[Any, Any]:
        # Filled keys come last, so that `$correct.press` wins over the `left.press` it turns into.
        entries = super()._mapping(node, key_kind, kind).items()
        return dict(sorted(entries, key=lambda entry: isinstance(entry[0], Blank)))

    def build(self, struct: Any, values: dict[str, Any]) -> Any:
        if hasattr(struct, "__post_init__") and any(blanks(tuple(values.values()))):
            return Unbuilt(struct, values)
        return struct(**values)

    def _param(self, node: Node) -> Node:
        name = node.value[1:] if isinstance(node.value, str) and node.value[:1] == "$" else ""
        if name[:1] == "$" and name.lstrip("$").isidentifier():
            return Node(name, node.where)
        if name.isidentifier() and name not in self._params:
            raise BadInput(unknown("parameter", name, self._params))
        return self._params.get(name, node)

    def _as_written(self, node: Node, kind: Any) -> Any:
        self._verbatim = True
        try:
            return self.read(node, kind)
        finally:
            self._verbatim = False

    def _blank(self, name: str, edge: str, node: Node, kind: Any) -> Any:
        variable = self.variables[name]
        if variable.options:
            table = {
                logged: self._option(option, edge, node, kind)
                for logged, option in variable.options.items()
            }
            if UNREAD in table.values():
                return UNREAD
            return Blank(name, table.__getitem__, list(table.values()), listed=True)
        reads = next(filter(None, map(leaf, members(kind))), None)
        lists = [m for m in members(kind) if get_origin(m) is tuple and ... in get_args(m)]
        if reads is None and lists:
            return super().read(Node([node], node.where), lists[0])
        if reads and reads.names == variable.kind:
            return Blank(name, lambda parts: parts, [])
        if reads and reads.names == "file" and variable.kind == "text":
            return Blank(name, self._file, [])
        if reads is None or reads.names or variable.kind in ("sound", "scene"):
            return self.note(node.where, f"${name} must list its allowed values to be used here.")
        parse = reads.parse
        try:
            # Any text may turn out to suit its place, so that is checked trial by trial.
            examples = [parse(e) for e in variable.examples() if variable.kind != "text"]
        except (ValueError, TypeError):
            message = f"${name} is of the kind {variable.kind!r}, but here a value is needed"
            return self.note(node.where, f"{message} such as {reads.example!r}.")
        known = examples if variable.bounds else []
        return Blank(name, lambda logged: parse(variable.with_unit(logged)), known)

    def _option(self, option: Node, edge: str, use: Node, kind: Any) -> Any:
        """A table's empty cell is no edge, and nothing in a list such as `mark`."""
        if option.value == "" and (edge or get_origin(kind) is tuple):
            return None if edge else ()
        return self._as_written(_with_edge(option, edge, use), kind)

    def _file(self, name: str) -> str:
        if self._files is not None and name not in self._files:
            raise BadInput(f"under the protocol's `files`, {unknown('file', name, self._files)}")
        return name


def _with_edge(value: Node, edge: str, use: Node) -> Node:
    """`$side.in` is the value of `side`, followed by `.in`."""
    return Node(f"{value.value}{edge}", use.where) if edge else value


def possible(value: Any) -> list[Any]:
    """All that a value of the file can be, as far as that is known before a run."""
    return value.known if isinstance(value, Blank) else [value]
