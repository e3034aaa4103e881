"""A protocol, read and checked: from its files, or from the first line of a log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from trialrig.devices.scenes import Grating
from trialrig.devices.screen.settings import ANY_KEY
from trialrig.errors import BadInput, unknown
from trialrig.formats.schema import Use, fields
from trialrig.formats.units import Quantity, number, quantity
from trialrig.formats.yaml_file import Node, parse_yaml
from trialrig.runner.protocol import catalog, sources
from trialrig.runner.protocol.checks import check_document
from trialrig.runner.protocol.planner import Planner
from trialrig.runner.protocol.syntax import Code, Limits, ProtocolFile
from trialrig.runner.protocol.table_variables import with_columns_declared
from trialrig.runner.protocol.templates import TemplateReader, blanks
from trialrig.runner.protocol.variables import Variable
from trialrig.sessions.records import Header

_LIMIT = "limits."


class Params:
    """The parameters, as attributes. A quantity is a float in its base unit, such as seconds."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.__dict__.update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(unknown("parameter", name, self.__dict__))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a task cannot change a parameter. Declare a variable instead.")


@dataclass(frozen=True)
class Origin:
    """Where a protocol came from."""

    source: str  # a built-in name or a full path
    files: dict[str, Path] | None  # by the names that the protocol uses; None for one from a log
    inherited: frozenset[Path] = frozenset()
    logged: bool = False  # it has been checked once, and its files have been found
    modules: dict[str, ModuleType] = field(default_factory=dict)


@dataclass(frozen=True)
class Protocol:
    origin: Origin
    document: Node
    file: ProtocolFile
    params: Params
    variables: dict[str, Variable]
    planner: Planner
    entries: tuple[str, ...]  # the first is where a trial starts
    uses: tuple[Use, ...]
    replaced: dict[str, Any]  # the file's own value of each thing that has been set

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def files(self) -> dict[str, Path]:
        return self.origin.files or {}

    @property
    def inputs(self) -> tuple[str, ...]:
        """Without its thresholds, which no device gives."""
        listed = self.file.inputs or self._used("input")
        listed = tuple(n for n in listed if n not in (*self.file.thresholds, *self.file.signals))
        any_key = [name for name in self._used("input") if name == ANY_KEY]
        return tuple(dict.fromkeys((*listed, *self.on_screen, *any_key)))

    @property
    def awaited(self) -> tuple[str, ...]:
        """The inputs and thresholds that show that the subject is at work: those that a state
        waits for. If no state waits for any, they are the inputs that the protocol lists."""
        return self._used("input") or self.inputs

    @property
    def questions(self) -> tuple[str, ...]:
        """The names of its sliders and entries."""
        return self._used("question")

    @property
    def on_screen(self) -> tuple[str, ...]:
        """The inputs that its shapes give, and that a rig file therefore does not."""
        return *self.questions, *self._used("click"), *self._used("report")

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.file.outputs or self._used("output")

    @property
    def groups(self) -> dict[str, list[Any]]:
        """The parameters to counterbalance across people, with their values."""
        return {name: [n.written() for n in nodes] for name, nodes in self.file.groups.items()}

    def written(self) -> dict[str, Any]:
        """JSON data from which `logged_protocol` makes the same protocol."""
        return self.document.texts() | {"params": self.settings(limits=False)}

    def settings(self, limits: bool = True) -> dict[str, Any]:
        """All that `--set` can change, as JSON data."""
        values = {name: node.written() for name, node in self.file.params.items()}
        names, given = fields(Limits) if limits else {}, self.document.get("limits")
        return values | {_LIMIT + name: given.get(name).written() for name in names}

    def with_settings(self, settings: Mapping[str, Any]) -> "Protocol":
        """This protocol with other values for parameters, or for limits such as `limits.time`.

        A value is text as typed, a Node or plain data, of the same kind as the one that it
        replaces. None takes a limit off. Raises BadInput.
        """
        if not settings:
            return self
        before, document = self.settings(), self.document
        for name, value in settings.items():
            where = value.where if isinstance(value, Node) else f"--set {name}"
            if name not in before:
                raise BadInput(f"{where}: {unknown('parameter', name, before)}")
            node = _setting(value, self.file.params.get(name), where)
            if name.startswith(_LIMIT):
                limits = document.get("limits").with_entry(name.removeprefix(_LIMIT), node)
                document = document.with_entry("limits", replace(limits, where=where))
            else:
                params = document.get("params").entries | {name: node}
                document = document.with_entry("params", Node(params, where))
        replaced = {name: before[name] for name in settings} | self.replaced
        return _build(document, self.origin, replaced)

    def checked(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """A task's variables in their logged form. Raises BadInput."""
        checked = {}
        for name, value in variables.items():
            if name not in self.variables:
                raise BadInput(unknown("variable", name, self.variables))
            try:
                checked[name] = self.variables[name].logged(value)
            except (ValueError, TypeError) as error:
                raise BadInput(f"for the variable {name!r}, {error}") from None
        return checked

    def module(self, role: str) -> ModuleType | None:
        """Import the file that is named under `task`, `subjects` or `analysis`, if there is one."""
        name = getattr(self.file, role)
        if name and name not in self.origin.modules:
            path = self.files[name].resolve()
            self.origin.modules[name], imported = sources.import_file(path, name)
            for beside, file in imported.items():
                _add_file(self.files, beside, file, str(path))
        return self.origin.modules.get(name)

    def _used(self, what: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(use.name for use in self.uses if use.what == what))


def load_protocol(name: str | Path) -> Protocol:
    """Read and check a protocol, by built-in name or path. Raises BadInput with every mistake."""
    path = catalog.find(name)
    document, read, inherited = sources.read_document(path)
    if "stages" in document.entries and "states" not in document.entries:
        raise BadInput(f"{path}: is a curriculum. Name the protocol of one of its stages.")
    document = with_columns_declared(document)
    files = sources.source_names(read, path.resolve().parent)
    for pattern in document.get("files").as_list:
        folder = sources.file_of(pattern.where).parent
        text = pattern.value if isinstance(pattern.value, str) else ""
        found = [] if not text or Path(text).anchor else sorted(folder.glob(text))
        if text and not found:
            raise BadInput(
                f"{pattern.where}: no file beside the protocol matches {text!r}. Check the pattern."
            )
        for file in filter(Path.is_file, found):
            _add_file(files, file.relative_to(folder).as_posix(), file, pattern.where)
    return _build(document, Origin(catalog.source_of(path), files, frozenset(inherited)), {})


def logged_protocol(header: Header, files: dict[str, Path] | None = None) -> Protocol:
    """The protocol that a session ran. Without its `files`, it has no task to run."""
    where = "the log's protocol:1"
    document = Node.of(header.protocol, where, quoted=False)
    params = Node.of(header.protocol.get("params"), where)
    origin = Origin(header.source, files, frozenset([sources.file_of(where)]), logged=True)
    return _build(document.with_entry("params", params), origin, header.replaced)


def _build(document: Node, origin: Origin, replaced: dict[str, Any]) -> Protocol:
    if (params := document.get("params")).entries:
        # Spelt as the log will spell them, so that a replay reads the very same text.
        document = document.with_entry("params", _respelt(params))
    reader = TemplateReader(document, origin.files, origin.logged)
    file = reader.read(document, ProtocolFile)
    if not isinstance(file, ProtocolFile):
        reader.finish()
    for key in set(fields(ProtocolFile)) - {"states", "spans", "scenes", "sounds", "thresholds"}:
        for blank in blanks(getattr(file, key)):
            reader.note(
                document.entries[key].where,
                f"the variable ${blank.name} cannot be used here. Use a parameter.",
            )
    # A table's cell may name a file from the folder of the protocol that names the table.
    homes = [
        sources.file_of(n.where).parent for n in (*document.get("conditions").as_list, document)
    ]
    for use in reader.uses:
        if use.what == "file" and origin.files is not None and not origin.logged:
            _find_file(use, origin.files, reader, homes)
    document, file = _with_codes_declared(document, file, reader)
    planner = check_document(document, file, reader, origin.inherited, origin.logged)
    document, file = _with_background_declared(document, file, planner)
    values = Params({name: node.plain() for name, node in file.params.items()})
    uses = tuple(reader.uses)
    return Protocol(
        origin, document, file, values, reader.variables, planner, file.starts, uses, replaced
    )


def _respelt(node: Node) -> Node:
    if isinstance(node.value, dict):
        return replace(node, value={key: _respelt(item) for key, item in node.value.items()})
    if isinstance(node.value, list):
        return replace(node, value=[_respelt(item) for item in node.value])
    return Node.of(node.written(), node.where)


def _with_codes_declared(
    document: Node, file: ProtocolFile, reader: TemplateReader
) -> tuple[Node, ProtocolFile]:
    """A marker that is given as a code, and has no name under `markers`, is named by its code."""
    known = {*file.markers, *map(str, file.markers.values())}
    uses = [use for use in reader.uses if use.what == "marker" and use.name not in known]
    nodes = {use.name: Node(use.name, use.where) for use in uses if use.name.isdecimal()}
    if not nodes:
        return document, file
    codes = reader.read(Node(nodes, document.where), dict[str, Code])
    markers = Node(document.get("markers").entries | nodes, document.where)
    return document.with_entry("markers", markers), replace(file, markers=file.markers | codes)


def _with_background_declared(
    document: Node, file: ProtocolFile, planner: Planner
) -> tuple[Node, ProtocolFile]:
    """A grating varies about its background, so it cannot be shown on the usual black."""
    if "background" in document.entries or not planner.shows:
        return document, file
    forms = (form for name in (*file.states, *file.spans) for form in planner.forms(name))
    if not any(isinstance(shape, Grating) for form in forms for shape in form.scene or ()):
        return document, file
    gray = Node("gray", document.where)
    return document.with_entry("background", gray), replace(file, background="gray")


def _find_file(use: Use, files: dict[str, Path], reader: TemplateReader, homes: list[Path]) -> None:
    source, name = sources.file_of(use.where), use.name.replace("\\", "/")
    path = source.parent / name
    if not path.is_file() and source.suffix.lower() not in (".yaml", ".yml"):
        path = next((home / name for home in homes if (home / name).is_file()), homes[0] / name)
    if use.name in files and not path.is_file():
        return
    if not path.is_file():
        near = [file.name for file in path.parent.glob(f"*{path.suffix}")]
        reader.note(use.where, unknown("file", use.name, near))
    else:
        _add_file(files, use.name, path, use.where)


def _add_file(files: dict[str, Path], name: str, path: Path, where: str) -> None:
    if files.setdefault(name, path.resolve()).resolve() != path.resolve():
        raise BadInput(f"{where}: {path} and {files[name]} have the same name. Rename one.")


def _setting(value: Any, old: Node | None, where: str) -> Node:
    """A new value as a node, once it is known to be of the same kind as the old one."""
    was = old.plain() if old else None
    if not isinstance(value, Node):
        if isinstance(value, str) and (
            isinstance(was, list | dict) or (old is None and value[:1] == "{")
        ):
            value = parse_yaml(value, where).written()
        elif old is None and str(value).lower() == "none":
            value = None
        value = Node.of(value, where, quoted=isinstance(was, str | list | dict))
    try:
        _same_kind(value, was)
    except BadInput as error:
        raise BadInput(f"{where}: {str(error).removeprefix(f'{where}: ')}") from None
    return replace(value, quoted=True) if isinstance(was, str) else value


def _same_kind(node: Node, was: Any) -> None:
    if isinstance(was, Quantity):
        alike = [kinds for kinds in (("time", "frames"), ("angle", "pixels")) if was.kind in kinds]
        quantity(node.texts(), *(alike[0] if alike else (was.kind,)))
    elif isinstance(was, bool):
        if not isinstance(node.plain(), bool):
            raise BadInput(f"expected true or false, not {node.texts()!r}.")
    elif isinstance(was, int | float):
        number(node.texts())
    elif isinstance(was, list | dict):
        if not isinstance(node.value, type(was)):
            example = "[a, b]" if isinstance(was, list) else "{a: 1, b: 2}"
            raise BadInput(f"expected values in brackets, as in {example}.")
        if isinstance(node.value, list) and len({type(item) for item in was} - {int}) <= 1 and was:
            for item in node.value:
                _same_kind(item, was[0])
