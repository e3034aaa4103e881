"""Fills in a protocol's states with the variables of each step, to make its plan."""

from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from trialrig.devices.commands import Marker
from trialrig.errors import BadInput
from trialrig.formats.units import SECOND, Quantity, nanoseconds
from trialrig.runner.protocol.plan import Dose, Move, Plan, PlannedState, Timing
from trialrig.runner.protocol.syntax import (
    END,
    Action,
    Every,
    ProtocolFile,
    StateKeys,
    TrainKeys,
)
from trialrig.runner.protocol.templates import (
    Blank,
    Values,
    blanks,
    filler,
    foreseer,
    leaves,
    possible,
)
from trialrig.runner.protocol.thresholds import threshold_from

REMEMBERED = 2000  # plans, and forms of one state

Keys = dict[str, Any]  # some of those that the file gives a state or a span
FillKeys = Callable[[Values], Keys]


class _Template(Struct):
    """A state or a span, with its keys divided by how often they must be filled in."""

    empty: PlannedState
    blanks: dict[str, list[Blank]]  # by key
    listed: list[str]  # those of its variables that list their values
    listed_keys: FillKeys  # those that have no other variable
    other_keys: FillKeys | None  # filled in for each step
    made: dict[Any, PlannedState] = {}  # from `listed_keys`, by the values of `listed`


class Planner:
    """Makes plans for one protocol. What does not change between trials is made once."""

    def __init__(self, file: ProtocolFile) -> None:
        self._keys = file.states_and_spans
        self._named: dict[str, dict[str, Any]] = {"play": file.sounds, "show": file.scenes}
        self._fill_named = {
            key: {name: filler(parts) for name, parts in named.items()}
            for key, named in self._named.items()
        }
        named = {name: Marker(name, code) for name, code in file.markers.items()}
        self._markers = {str(marker.code): marker for marker in named.values()} | named
        self.session_spans = tuple(name for name, span in file.spans.items() if not span.states)
        within: dict[str, list[str]] = {name: [] for name in self._keys}
        for name, span in file.spans.items():
            for state in dict.fromkeys(span.states or file.states):
                within.setdefault(state, []).append(name)
        self._spans = {name: tuple(spans) for name, spans in within.items()}
        self.signals, self._thresholds = file.signals, file.thresholds
        self.threshold_names = frozenset(file.thresholds)
        self.fixed_thresholds = {
            name: threshold_from(keys, file.signals, exact=True)
            for name, keys in file.thresholds.items()
            if not any(blanks(keys))
        }
        self._fill_threshold = {
            name: filler(keys)
            for name, keys in file.thresholds.items()
            if name not in self.fixed_thresholds
        }
        sources = [text.partition(".") for keys in file.thresholds.values() for text in keys.of]
        self.with_speed = {name for name, _, rate in sources if rate}
        templates = self._templates = {name: self._template(name) for name in self._keys}
        self.blanks = {name: [*chain(*one.blanks.values())] for name, one in templates.items()}
        self.states = frozenset(file.states)
        self.shows = any(keys.show is not None for keys in self._keys.values())
        self.varying_scenes = {name for name, one in templates.items() if one.blanks.get("show")}
        # A session's span is a background, and keeps no time with the states.
        playing = {name for name, keys in self._keys.items() if keys.play} - {*self.session_spans}
        self.plays = bool(playing)
        self.starts_with_sound = any(
            not playing.isdisjoint([entry, *self._spans.get(entry, ())]) for entry in file.starts
        )
        self._listed = list({name for one in templates.values() for name in one.listed})
        self._plans: dict[Any, tuple[Plan, dict[str, FillKeys]]] = {}  # with what is left to fill
        self._forms: dict[str, list[PlannedState]] = {}

    def plan(self, entry: str, values: Values) -> Plan:
        """Raises BadInput if a state that can be reached lacks a variable, or cannot take it."""
        # Only a variable that lists its values can name a state, and so change what is reached.
        key = (entry, *map(values.get, self._listed))
        if key in self._plans:
            known, left = self._plans[key]
            return known | {name: self._filled(known[name], left[name], values) for name in left}
        plan, known, left, waiting = {}, {}, {}, [entry]
        while waiting:
            name = waiting.pop()
            if name != END and name not in plan:
                template = self._templates[name]
                form = known[name] = self._listed_form(template, values)
                if keys := template.other_keys:
                    form, left[name] = self._filled(form, keys, values), keys
                plan[name] = form
                waiting += form.targets
                waiting += form.spans
        _remember(self._plans, key, (known, left))
        return plan

    def forms(self, name: str) -> list[PlannedState]:
        """A state or span, often enough for each known value of each variable to turn up."""
        if name not in self._forms:
            turns = max([1, *(len(blank.known) for blank in self.blanks[name])])
            empty, keys = self._templates[name].empty, foreseer(_written(self._keys[name]))
            parts = cache(lambda key, item: foreseer(self._named[key].get(item, ())))
            self._forms[name] = [
                self._compile(empty, keys(turn), partial(_at_turn, parts, turn))
                for turn in range(turns)
            ]
        return self._forms[name]

    def _template(self, name: str) -> _Template:
        keys = _written(self._keys[name])
        found = {key: self._blanks(key, value) for key, value in keys.items()}
        others = {key: keys[key] for key in keys if not all(blank.listed for blank in found[key])}
        return _Template(
            PlannedState(name, self._spans[name], None if self._keys[name].show is None else ()),
            found,
            list({blank.name for blank in chain(*found.values()) if blank.listed}),
            filler({key: keys[key] for key in keys if key not in others}),
            filler(others) if others else None,
        )

    def _listed_form(self, template: _Template, values: Values) -> PlannedState:
        key = tuple(map(values.get, template.listed))
        if key not in template.made:
            form = self._filled(template.empty, template.listed_keys, values)
            _remember(template.made, key, form)
        return template.made[key]

    def _filled(self, form: PlannedState, keys: FillKeys, values: Values) -> PlannedState:
        try:
            form = self._compile(
                form, keys(values), lambda key, item: self._fill_named[key][item](values)
            )
            if not self._fill_threshold:
                return form
            thresholds = {
                edge.input: threshold_from(fill(values), self.signals, exact=True)
                for edge in (*form.when, *form.already)
                if (fill := self._fill_threshold.get(edge.input))
            }
            return replace(form, thresholds=thresholds)
        except KeyError as error:
            raise BadInput(f"{form.name!r} needs the variable {error}, which is not set.") from None
        except ValueError as error:
            raise BadInput(f"in {form.name!r}, {error}") from None

    def _blanks(self, key: str, value: Any) -> list[Blank]:
        """With those of the sounds, scenes and thresholds that it names."""
        found = list(blanks(value))
        for item in leaves(value):
            if isinstance(item, Action):
                found += self._blanks("play", item.play)
            elif isinstance(item, str) and key in self._named:
                found += blanks(self._named[key].get(item))
        for edges in possible(value) if key in ("when", "already") else ():
            for edge in [edge for written in edges for edge in possible(written)]:
                found += blanks(self._thresholds.get(getattr(edge, "input", "")))
        return found

    def _compile(
        self, form: PlannedState, keys: Keys, named: Callable[[str, str], Any]
    ) -> PlannedState:
        """The form, with these keys too."""
        fields: dict[str, Any] = {}
        for key, value in keys.items():
            match key:
                case "play":
                    fields["sound"] = _joined(key, value, named)
                case "show":
                    fields["scene"] = _joined(key, value, named)
                case "hold":
                    fields["holds"] = _holds(value)
                case "pulse":
                    fields["trains"] = _trains(value)
                case "give":
                    fields["doses"] = _doses(value)
                case "mark":
                    fields["markers"] = self._marked(value)
                case "when" | "already":
                    fields[key] = {edge: self._move(one, named) for edge, one in value.items()}
                case "then":
                    fields[key] = self._move(value, named) if value else None
                case "until" if isinstance(value, Every):
                    fields["until"], fields["every"] = value.every, True
                case _:
                    fields[key] = value
        return replace(form, **fields)

    def _move(self, action: str | Action, named: Callable[[str, str], Any]) -> Move:
        if isinstance(action, str):
            return Move(action)
        return Move(
            action.to,
            self._marked(action.mark),
            _doses(action.give),
            action.once,
            action.zero,
            _joined("play", action.play, named),
            _trains(action.pulse),
            action.count,
        )

    def _marked(self, names: tuple[str, ...]) -> tuple[Marker, ...]:
        # A misspelt marker is passed over here, so that `check` can go on and find the rest.
        return tuple([self._markers[name] for name in names if name in self._markers])


def _written(keys: StateKeys) -> Keys:
    values = {key: getattr(keys, key) for key in StateKeys.__struct_fields__}
    return {key: value for key, value in values.items() if value not in (None, (), {})}


def _remember(made: dict[Any, Any], key: Any, value: Any) -> None:
    if len(made) > REMEMBERED:
        made.clear()
    made[key] = value


def _at_turn(parts: Callable[[str, str], Any], turn: int, key: str, item: str) -> Any:
    return parts(key, item)(turn)


def _joined(key: str, items: tuple[Any, ...], named: Callable[[str, str], Any]) -> tuple[Any, ...]:
    parts: tuple[Any, ...] = ()
    for item in items:
        whole = named(key, item) if isinstance(item, str) else item
        parts += _joined(key, whole, named) if isinstance(whole, tuple) else (whole,)
    return parts


def _holds(held: tuple[str | dict[str, float], ...]) -> dict[str, float]:
    holds: dict[str, float] = {}
    for one in held:
        holds |= {one: 1.0} if isinstance(one, str) else one
    return holds


def _doses(gives: dict[str, Quantity | int]) -> tuple[Dose, ...]:
    return tuple([_dose(output, amount) for output, amount in gives.items() if amount])


def _dose(output: str, amount: Quantity | int) -> Dose:
    if not isinstance(amount, Quantity):
        return output, 0.0, 0, amount
    if amount.kind == "time":
        return output, 0.0, nanoseconds(amount), 0
    return output, float(amount), 0, 0


def _trains(pulses: dict[str, TrainKeys]) -> dict[str, Timing]:
    return {output: _timing(train) for output, train in pulses.items() if train.count != 0}


def _timing(train: TrainKeys) -> Timing:
    if train.rate is None:
        return train.width, 2 * train.width, 1, train.delay
    return train.width, round(SECOND / train.rate), train.count or 0, train.delay
