"""A protocol's states, with one trial's variables filled in: all that the machine needs."""

from collections.abc import Iterator

from msgspec import Struct

from trialrig.devices.commands import Command, Give, Hold, Mark, Marker, Play, Pulse, Show
from trialrig.devices.scenes import Scene
from trialrig.devices.sounds import Sound
from trialrig.formats.units import SECOND, Quantity
from trialrig.runner.protocol.syntax import Edge
from trialrig.runner.protocol.thresholds import Threshold

Dose = tuple[str, float, int, int]  # a `Give`'s output, volume, duration and count
Timing = tuple[int, int, int, int]  # a `Pulse`'s width, period, count and delay


class Move(Struct, frozen=True):
    to: str | None = None
    markers: tuple[Marker, ...] = ()
    doses: tuple[Dose, ...] = ()
    once: bool = False
    zero: tuple[str, ...] = ()
    sound: Sound = ()
    trains: dict[str, Timing] = {}
    count: int = 1


class PlannedState(Struct, frozen=True):
    """A state or a span."""

    name: str
    spans: tuple[str, ...]  # those that a state is in
    scene: Scene | None  # None without `show`
    holds: dict[str, float] = {}
    trains: dict[str, Timing] = {}
    doses: tuple[Dose, ...] = ()
    sound: Sound = ()
    markers: tuple[Marker, ...] = ()
    when: dict[Edge, Move] = {}
    already: dict[Edge, Move] = {}
    after: Quantity | None = None
    then: Move | None = None
    zero: tuple[str, ...] = ()
    until: int | None = None  # a time on the clock
    every: bool = False  # whether any multiple of `until` will do
    thresholds: dict[str, Threshold] = {}  # those that it waits for and that have variables

    @property
    def skipped(self) -> bool:
        """Whether this is a scene of 0 ms."""
        return self.scene is not None and self.after == 0.0 and bool(self.then and self.then.to)

    @property
    def moves(self) -> list[Move]:
        return [*self.when.values(), *self.already.values(), *filter(None, [self.then])]

    @property
    def targets(self) -> list[str]:
        return [move.to for move in self.moves if move.to]

    def commands(self) -> Iterator[Command]:
        """What it may send, with no times or numbers."""
        if self.scene is not None:
            yield Show(0, 0, self.scene)
        yield from (Hold(0, output, level) for output, level in self.holds.items())
        for giver in (self, *self.moves):
            assert isinstance(giver, PlannedState | Move)
            if giver.sound:
                yield Play(0, 0, giver.sound)
            yield from (Pulse(0, output, *train) for output, train in giver.trains.items())
            yield from (Give(0, 0, *dose) for dose in giver.doses)
            yield from (Mark(0, marker) for marker in giver.markers)


Plan = dict[str, PlannedState]  # the states and spans that can be reached from an entry


def whole_frames(length: Quantity, frame_ns: int) -> int:
    """How many frames a scene of this length stays up: the nearest number, and at least one."""
    return max(1, round(length if length.kind == "frames" else length * SECOND / frame_ns))
