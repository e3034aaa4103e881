"""The keys of a protocol file, and their types. docs/protocols.md is the reference."""

from pathlib import PurePath
from typing import Annotated, Any, NamedTuple

from msgspec import Struct

from trialrig.devices.scenes import Color, Scene, Shape
from trialrig.devices.signals import KINDS
from trialrig.devices.sounds import Part, Sound
from trialrig.errors import BadInput, unknown
from trialrig.formats.schema import (
    Count,
    File,
    Hertz,
    Microlitres,
    Nanoseconds,
    Reads,
    Share,
    named,
    one_of,
    whole,
)
from trialrig.formats.units import UNITS, Quantity, guess, quantity
from trialrig.formats.yaml_file import Node
from trialrig.runner.protocol.templates import leaves
from trialrig.runner.protocol.thresholds import ThresholdKeys

END = "end"
CLOCK = "clock"  # what `until` counts on, and `zero` can set to 0
FALL, RISE, CHANGE = 0, 1, 2
EDGES = {"in": RISE, "out": FALL, "press": RISE, "release": FALL, "on": RISE, "off": FALL}
EDGES |= {"done": RISE, "change": CHANGE}
MAX_STATES = 1000  # with the spans


class Edge(NamedTuple):
    input: str
    direction: int

    def __str__(self) -> str:
        return self.input


def _edge(text: str) -> Edge:
    name, _, word = text.rpartition(".")
    if not name:
        raise BadInput(f"{text!r} needs an edge, as in '{text}.in' or '{text}.press'.")
    if word.lower() not in EDGES:
        raise BadInput(unknown("edge", word, EDGES))
    return Edge(name, EDGES[word.lower()])


def _length(value: Any) -> Quantity:
    length = quantity(value, "time", "frames")
    if length < 0 or (length.kind == "frames" and not length.is_integer()):
        raise BadInput(f"{length} is not a length of time.")
    return length


def _amount(value: Any) -> Quantity | int:
    counted = type(guess(value) if isinstance(value, str) else value) is int
    amount = whole(value) if counted else quantity(value, "volume", "time")
    if amount < 0:
        raise BadInput(f"{amount} must not be negative.")
    return amount


def _code(value: Any) -> int:
    if not 1 <= whole(value) <= 255:
        raise BadInput(f"a marker's code must be from 1 to 255, not {value}.")
    return whole(value)


def _unit(value: Any) -> str:
    units = [unit for kind in UNITS.values() for unit in kind]
    if not isinstance(guess(f"1 {value}"), Quantity):
        raise BadInput(unknown("unit", str(value), units))
    return str(value)


Unit = Annotated[str, Reads(_unit, "ms")]
StateName = Annotated[str, named("state")]
OutputName = Annotated[str, named("output")]
MarkerName = Annotated[str, named("marker")]
SoundName = Annotated[str, named("sound")]
SceneName = Annotated[str, named("scene")]
ZeroName = Annotated[str, named("signal")]  # or the clock
ParamName = Annotated[str, named("parameter")]
EdgeName = Annotated[Edge, Reads(_edge, "center.in", names="input")]
Length = Annotated[Quantity, Reads(_length, "300 ms")]
Amount = Annotated[Quantity | int, Reads(_amount, "24 ul")]
Code = Annotated[int, Reads(_code, "1")]
SignalKind = Annotated[str, one_of("kind of signal", KINDS)]


class TrainKeys(Struct, frozen=True):
    width: Nanoseconds
    rate: Hertz | None = None  # a single pulse needs none
    count: int | None = None  # by default, as many as its state or span has time for
    delay: Nanoseconds = 0

    def __post_init__(self) -> None:
        if self.width <= 0 or (self.count or 0) < 0 or self.rate == 0:
            raise BadInput("a pulse's width and rate must be above 0, and its count 0 or more.")
        if self.rate is None and (self.count or 0) > 1:
            raise BadInput("more than one pulse needs a `rate`.")
        if self.rate and self.width * self.rate >= 1e9:
            raise BadInput("these pulses would overlap: shorten the width or lower the rate.")


class Action(Struct, frozen=True):
    """What an edge or a deadline does. With no `to`, the state goes on."""

    to: StateName | None = None
    mark: tuple[MarkerName, ...] = ()
    give: dict[OutputName, Amount] = {}
    once: bool = False
    zero: tuple[ZeroName, ...] = ()
    play: tuple[SoundName | Part, ...] = ()
    pulse: dict[OutputName, TrainKeys] = {}
    count: Count = 1  # it acts on every so-manyth edge of a visit


class Every(Struct, frozen=True):
    every: Nanoseconds

    def __post_init__(self) -> None:
        if self.every <= 0:
            raise BadInput("`every` must be above 0, as in {every: 2 s}.")


class StateKeys(Struct, frozen=True):
    hold: tuple[OutputName | dict[OutputName, Share], ...] = ()
    pulse: dict[OutputName, TrainKeys] = {}
    give: dict[OutputName, Amount] = {}
    play: tuple[SoundName | Part, ...] = ()
    show: tuple[SceneName | Shape, ...] | None = None  # an empty list is a blank screen
    mark: tuple[MarkerName, ...] = ()
    when: dict[EdgeName, StateName | Action] = {}
    already: dict[EdgeName, StateName | Action] = {}
    zero: tuple[ZeroName, ...] = ()
    after: Length | None = None
    until: Nanoseconds | Every | None = None
    then: StateName | Action | None = None


class SpanKeys(StateKeys, frozen=True):
    states: tuple[StateName, ...] = ()  # by default, the whole session


def actions_of(keys: StateKeys) -> list[Action]:
    """Every action that a state or span can have, with its blanks unfilled."""
    return [one for one in leaves((keys.when, keys.already, keys.then)) if isinstance(one, Action)]


class Limits(Struct, frozen=True):
    time: Nanoseconds | None = None
    trials: Count | None = None
    idle: Nanoseconds | None = None
    water: Microlitres | None = None
    count: dict[OutputName, Count] = {}  # of what is given by number, such as pellets


class Feedback(Struct, frozen=True):
    """The states to run once a trial has been scored."""

    correct: StateName | None = None
    error: StateName | None = None
    missed: StateName | None = None  # by default, `error`

    @property
    def states(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.correct, self.error, self.missed)))

    def state_for(self, outcome: str | None, unanswered: bool) -> str | None:
        if outcome == "correct":
            return self.correct
        return (self.missed if unanswered else None) or (self.error if outcome else None)


class RepeatUntil(Struct, frozen=True):
    accuracy: Share
    at_most: Count = 5  # passes in all


class Conditions(Struct, frozen=True):
    """A table and how to run it: one part of a session."""

    table: File
    name: str = ""  # by default, the table's
    start: StateName | None = None  # where its trials start
    units: dict[str, Unit] = {}  # of the columns that hold bare numbers
    repeats: Count = 1  # of the table, within a block
    blocks: Count = 1
    shuffle: bool = False
    shuffle_blocks: bool = False
    max_run: dict[str, Count | dict[str, Count]] = {}  # by column, for all its values or for some
    min_gap: dict[str, Count | dict[str, Count]] = {}
    correct: str = ""  # the column that names the right input
    answer: tuple[str, ...] = ()  # the states or spans whose first input is the answer
    before: tuple[StateName, ...] = ()
    between: tuple[StateName, ...] = ()
    after: tuple[StateName, ...] = ()
    feedback: Feedback = Feedback()
    repeat_until: RepeatUntil | None = None

    @property
    def title(self) -> str:
        return self.name or PurePath(self.table).stem

    @property
    def screens(self) -> tuple[str, ...]:
        """The states that run outside any trial."""
        return *self.before, *self.between, *self.after


class ProtocolFile(Struct, frozen=True):
    states: dict[str, StateKeys]
    name: str = ""
    description: str = ""
    extends: str = ""
    include: tuple[str, ...] = ()
    task: File | None = None
    conditions: File | Conditions | tuple[Conditions, ...] | None = None
    subjects: File | None = None
    analysis: File | None = None
    files: tuple[str, ...] = ()  # patterns, for files whose names only the task knows
    inputs: tuple[str, ...] | None = None
    outputs: tuple[str, ...] | None = None
    signals: dict[str, SignalKind] = {}
    thresholds: dict[str, ThresholdKeys] = {}
    params: dict[str, Node] = {}
    groups: dict[ParamName, tuple[Node, ...]] = {}
    limits: Limits = Limits()
    entries: tuple[StateName, ...] = ()
    variables: dict[str, Node] = {}
    markers: dict[str, Code] = {}
    background: Color = "black"
    scenes: dict[str, Scene] = {}
    sounds: dict[str, Sound] = {}
    spans: dict[str, SpanKeys] = {}
    columns: dict[str, str] = {}  # what the task's columns mean, for exports

    @property
    def states_and_spans(self) -> dict[str, StateKeys]:
        return {**self.states, **self.spans}

    @property
    def parts(self) -> tuple[Conditions, ...]:
        given = self.conditions if isinstance(self.conditions, tuple) else (self.conditions,)
        return tuple(part for part in given if isinstance(part, Conditions))

    @property
    def starts(self) -> tuple[str, ...]:
        """Where a task may send the machine. The first is where a trial starts."""
        first = next(iter(self.states))
        entries = sorted(self.entries or [first], key=lambda state: state != first)
        if self.parts:
            screens = [s for part in self.parts for s in (*part.screens, *part.feedback.states)]
            trial = next((s for s in [*entries, *self.states] if s not in screens), first)
            entries = [trial, *entries, *screens, *(p.start for p in self.parts if p.start)]
        return tuple(dict.fromkeys(entries))
