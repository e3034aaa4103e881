"""The machine: it steps through one trial's states. It has no clock, thread or I/O.

Each method takes an event and appends the states and commands that follow from it to `out`.
"""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, TypeVar

from trialrig.devices.answer_window import AnswerWindow
from trialrig.devices.commands import (
    Give,
    Mark,
    Marker,
    Show,
    Silence,
    StopPulse,
)
from trialrig.devices.events import Busy, Deadline, Flip, Input, Record, Response
from trialrig.devices.reflexes import Reflex
from trialrig.devices.scenes import Scene, asked_in, is_still
from trialrig.errors import BadInput
from trialrig.formats.units import SECOND
from trialrig.runner.active_state import ActiveState, entered
from trialrig.runner.answers import Shown, take_report, take_response
from trialrig.runner.outputs import Outputs
from trialrig.runner.protocol.plan import Dose, Move, Plan, PlannedState
from trialrig.runner.protocol.planner import Planner
from trialrig.runner.protocol.syntax import CHANGE, CLOCK, END, FALL, RISE
from trialrig.runner.result import Answer, Reading, Result, Visit
from trialrig.runner.rewards import Rewards
from trialrig.runner.signals import Signals
from trialrig.runner.timers import FIND_FRAMES_AHEAD, Timers, scene_of
from trialrig.sessions.records import Crossing, Overrun, SignalZero, State, Zero

MAX_INSTANT_MOVES = 200
TIMER = ""  # as the cause of a move, in place of an input's name
_CONTAINERS = frozenset([list, dict, set, Counter, deque])

T = TypeVar("T")


def _detached(original: T) -> T:
    """A copy whose containers are its own. What they hold is shared."""
    twin = object.__new__(type(original))
    for name in getattr(original, "__slots__", None) or vars(original):
        value = getattr(original, name)
        setattr(twin, name, value.copy() if type(value) in _CONTAINERS else value)
    return twin


class Machine:
    # Without slots, Python is slower with an object of more than 30 attributes.
    __slots__ = (
        "_after_window", "_awaited", "_before_flip", "_between", "_delay", "_early", "_ending",
        "_finding_frames", "_instant_moves", "_left", "_outgoing", "_plan", "_planner", "_route",
        "_scene", "_session_spans", "_shows", "_stays", "_suspended", "_timed", "_timers", "caused",
        "deadline", "last_shown", "levels", "out", "outputs", "result", "rewards", "running",
        "signals", "taken", "time",
    )  # fmt: skip

    def __init__(self, planner: Planner, frame_ns: int, sound_delay: int) -> None:
        self.out: list[Record] = []
        self.levels: dict[str, float] = {}
        self.time = 0  # of the last move
        self.deadline: int | None = None
        self.running = False  # from `start` to `end`
        self.result = Result({})
        self.last_shown = Visit(END, 0, 0)  # one that was on the screen at the last step's end
        self.outputs = Outputs()
        self.rewards = Rewards()
        self.signals = Signals(planner.signals, planner.with_speed, self.levels)
        self.taken: set[tuple[str, str, str | None]] = set()  # from, on which input, and to
        self._timers = Timers(planner, frame_ns, sound_delay)
        self._session_spans = planner.session_spans
        self._planner, self._shows = planner, planner.shows
        # The edges that a `zero` or a new size has made, each with the stays that were there.
        self.caused: list[tuple[Input, list[ActiveState]]] = []
        self._plan: Plan = {}
        self._stays: list[ActiveState] = []  # the state, then its spans
        self._suspended: dict[str, ActiveState] = {}  # the session's spans, during a pause
        self._scene: Scene = ()
        self._awaited = 0  # the `Show` whose flip is due
        self._finding_frames = False  # whether that flip only tells when the frames are
        self._before_flip: list[Input] = []
        self._after_window: list[Input] = []  # in a scene's extra frame: the next state's
        self._left: list[Visit] = []  # by the last move
        self._ending: dict[int, list[Visit]] = {}  # by the `Show` whose flip ends them
        self._outgoing: list[ActiveState] = []  # left early, while their scene was still up
        self._early: ActiveState | None = None  # not yet entered, but its sound is ordered
        self._route: tuple[str, ...] = ()  # the states to that one
        self._timed = False  # whether the last move came early, ahead of its frame
        self._delay: int | None = sound_delay  # from the last move to its sounds; None for an input
        self._instant_moves = 0
        self._between: list[Input] | None = None  # the edges during a slow turn of the task

    def start(self, plan: Plan, entry: str, result: Result, time: int) -> None:
        self._plan, self.result, self.running = plan, result, True
        self._timers.plan, self._timers.entry = plan, entry
        for stay in self._stays:  # the session's spans, whose parameters may have changed
            stay.planned = plan[stay.planned.name]
        between, self._between = self._between or (), None
        for event in between:
            result.inputs.append(Reading(event.name, event.value, event.time / SECOND, END))
        self._enter(entry, time)
        for event in between:
            if self.running:
                self._answer(event, self._stays, only=self._session_spans)
        self._set_deadline()

    def respond(self, event: Response) -> None:
        """A confirmed answer is an edge, even if it repeats the last one."""
        stays, edge = [*self._stays, *self._outgoing], (event.name, RISE)
        if any(self._is_closed(stays, stay, edge, event.time) for stay in stays):
            event = Response(event.time, event.name, event.value, done=False)
        if self.running and take_response(self.result, event, self._shown()) and event.done:
            for name in (event.name, *event.beside):
                self.input(Input(event.time, name, 1))
                del self.levels[name]

    def _shown(self) -> Shown:
        stays = (*self._stays, *self._outgoing)
        return [
            (stay.planned.scene, stay.visit) for stay in stays if stay.begun and stay.planned.scene
        ]

    def input(self, event: Input) -> None:
        if self._scene and self.running:
            take_report(self.result, event.name, event.value, event.time, self._shown())
        if self.levels.get(event.name, 0) == event.value:
            return
        self.levels[event.name] = event.value
        if self.running:
            state = self._stays[0].planned.name
            self.result.inputs.append(Reading(event.name, event.value, event.time / SECOND, state))
            self._instant_moves = 0
            if self._outgoing and event.time < self._stays[0].visit.start_ns:
                return self._answer(event, self._outgoing)
            if self._awaited:
                self._before_flip.append(event)
            self._answer(event, self._stays)
        elif self._between is not None:
            self._between.append(event)

    def foresee(self, event: Input | Deadline) -> list[Record]:
        """What would follow from an event, tried on a copy. Nothing while a flip is due."""
        if isinstance(event, Input):
            edges = (event.name, RISE if event.value else FALL), (event.name, CHANGE)
            awaited = any(edge in stay.planned.when for stay in self._stays for edge in edges)
        else:
            awaited = event.time == self.deadline
        if not (awaited and self.running) or self._awaited or event.time < self.time:
            return []
        twin = _detached(self)
        twin.out, twin.result, twin._outgoing = [], Result(self.result.variables), []
        twin._timers, twin.outputs = copy(self._timers), _detached(self.outputs)
        twin.outputs.under_way = _detached(self.outputs.under_way)
        twin.rewards = _detached(self.rewards)
        twin.signals = self.signals.detached(twin.levels)
        twin._stays = [stay.detached() for stay in self._stays]
        try:
            if isinstance(event, Input):
                twin.input(event)
            else:
                twin.expire()
            twin.answer_caused()
        except BadInput:
            return []
        return twin.out

    def closings(self) -> list[int]:
        """When the timers close their windows for answers, ahead of their deadlines."""
        return [stay.timer.closes for stay in self._stays if stay.timer and stay.timer.closes]

    def answer_window(self) -> AnswerWindow | None:
        """The window that the next deadline ends, if there is one."""
        for stay in reversed(self._stays) if self.deadline is not None else ():
            if stay.fires == self.deadline and stay.timer:
                own = [one for one in self._stays if one.planned.name not in self._session_spans]
                outputs_on = any(one.planned.holds or one.trains for one in own)
                return self._timers.window(stay.planned, stay.timer, outputs_on)
        return None

    def frames_wanted(self) -> int | None:
        """When the screen should say where its frames are, for a timer that has run for long."""
        ends = [one.fires for one in self._stays if one.fires and one.timer and one.timer.unsure]
        return min(ends) - FIND_FRAMES_AHEAD if ends else None

    def refresh(self, time: int) -> None:
        self._timers.last_flip = time
        for stay in self._stays:
            if stay.fires and stay.timer and stay.timer.unsure:
                stay.timer = self._timers.corrected(stay.planned, stay.timer)
                stay.fires = stay.timer.fires
        self._set_deadline()

    def take_back(self, event: Reflex, same_step: bool) -> None:
        """A board did what was no longer wanted. Command it, so that the log has it, and undo it.
        A delivery cannot be undone, so it counts, and its step is not presented again."""
        now = max(event.time, event.handled)
        for done in event.unasked:
            if isinstance(done, Give):
                result, self.result = self.result, self.result if same_step else Result({})
                self.give((done.output, done.volume_ul, done.duration, done.count), event.time, "")
                self.result = result
            else:
                self.out += self.outputs.undo(done, self._stays, event.time, now)

    def set_levels(
        self, edges: Iterable[tuple[str, int]], time: int, beginning: Sequence[ActiveState] = ()
    ) -> None:
        """Thresholds change with no new sample. What is `beginning` sees only the new levels."""
        stays = [stay for stay in self._stays if stay.begun and stay not in beginning]
        for name, value in edges:
            self.levels[name] = value
            self.out.append(Crossing(time, name, value))
            self.caused.append((Input(time, name, value), stays))

    def answer_caused(self) -> None:
        while self.caused:
            event, stays = self.caused.pop(0)
            if self.running:
                only = tuple(stay.planned.name for stay in stays if stay in self._stays)
                self._answer(event, self._stays, only)

    def signal_values(self) -> dict[str, float]:
        """For the scene. What its state will zero at the flip is 0 in the first frame."""
        values = self.signals.values()
        for stay in self._stays if self._awaited else ():
            values |= {name: 0.0 for name in stay.planned.zero if name in values and not stay.begun}
        return values

    def late(self, time: int) -> None:
        """The next event is handled only now, so what follows from it begins now."""
        self.time = max(time, self.time)

    def wait_for_task(self, event: Busy) -> None:
        """The next step is slow to come. Keep the edges for it, and take the last scene down."""
        self._between, self._timed = [], False
        self._delay, self._timers.lag = self._timers.sound_delay, None
        if event.ongoing and (scene := self.scene_between_steps()) is not None:
            self._show(event.time, scene, (), False)

    def scene_between_steps(self) -> Scene | None:
        """That of the session's spans, unless it is on the screen already."""
        scene = scene_of([stay.planned for stay in self._stays]) if self._shows else ()
        return None if scene == self._scene else scene

    def flip(self, event: Flip) -> None:
        self._timers.last_flip = event.time
        for visit in self._ending.pop(event.id, ()):
            visit.end_ns, visit.measured = event.time, True
        if event.id != self._awaited:
            return
        waiting = [stay for stay in self._stays if not stay.begun]
        inputs, self._before_flip, self._awaited = self._before_flip, [], 0
        self.time, self._timed, self._instant_moves = event.time, False, 0
        self._delay = self._timers.lag = None
        if self._finding_frames:
            self._wait_for_flip(waiting, event.time, waits=True)
            return
        self._begin(waiting, event.time, marked=True)
        for early in inputs:
            if (
                early.name in self._planner.threshold_names
                and self.levels[early.name] != early.value
            ):
                continue  # a `zero` at this flip has undone it
            if self._stays[:1] == waiting[:1]:
                left = [stay for stay in self._outgoing if stay not in self._stays]
                self._answer(early, waiting if early.time >= event.time else left)
        passed_on, self._after_window = self._after_window, []
        for late in passed_on:
            if self._stays[:1] == waiting[:1]:
                self._answer(late, waiting)
        self._set_deadline()

    def expire(self) -> None:
        """The deadline has come. At a tie, a span's goes before its state's."""
        for stay in reversed(self._stays):
            if stay.fires == self.deadline and (timer := stay.timer):
                time, stay.fires = max(timer.due, self.time), None
                move, stays, timers = stay.planned.then, self._stays, self._timers
                assert move
                if timer.goal is not None:
                    self._reach(stay.planned.name, timer.goal, time)
                self._act(stay, TIMER, move, time)
                if move.to:
                    self._timed, timers.lag = timer.fires < timer.due, timer.lag
                    self._delay = timers.sound_delay if timer.lag is None else timer.lag
                    if self._timed:
                        self._delay = 0
                    self._enter(move.to, time)
                    if self._timed and self.running and not move.doses:
                        self._outgoing = stays
                break
        self._set_deadline()

    def interrupt(self, time: int) -> None:
        """Leave every state and span, with all outputs off and the screen blank."""
        self._delay = self._timers.lag = None
        self._after_window.clear()
        self._cancel_early_sound(time)
        for stay in self._stays:
            self._leave(stay, time)
            if stay.begun and stay.planned.name in self._session_spans:
                self._suspended[stay.planned.name] = stay
        self._stays, self._outgoing, self._before_flip, self._awaited = [], [], [], 0
        self.out += self.outputs.hold(self._stays, time)
        if self._scene:
            self._show(time, (), (), self._timed)
        self._end_without_flip()
        self._delay = self._timers.sound_delay
        self.running, self.deadline, self._timed, self._between = False, None, False, None

    def give(self, dose: Dose, time: int, giver: str | None = None) -> None:
        """`giver` is a state or a span. None is the operator, and "" a board that has given it."""
        if giver and not self.rewards.checked:
            self.rewards.check(dose)
        self.out.append(command := Give(time, self.outputs.next_number(), *dose, giver is None))
        self.rewards.add(command)
        if giver is not None:
            self.result.water_ul += command.volume_ul
            if giver not in self._session_spans:
                self.result.gave, self._outgoing = True, []

    def _answer(
        self, event: Input, stays: list[ActiveState], only: tuple[str, ...] | None = None
    ) -> None:
        """Every stay that waits for this edge acts on it. The first that moves decides where."""
        edge = event.name, RISE if event.value else FALL
        mover = None
        for stay in stays:
            when: dict[Any, Move] = stay.planned.when
            heard = edge if edge in when else (event.name, CHANGE)
            move, missed = when.get(heard), False
            if event.time < stay.visit.start_ns:
                # A tracker's sample may be from before a state began, and still arrive after that.
                missed = event.name in self._planner.threshold_names
                if missed := missed and edge in stay.planned.already and only is None:
                    move = stay.planned.already[edge]  # type: ignore[index]
                elif stay.planned.scene is not None:
                    continue
            if move is None or not stay.begun or (move.to and mover):
                continue
            if only is not None and stay.planned.name not in only:
                continue
            if self._shows and self._is_closed(stays, stay, heard, event.time):
                if event not in self._after_window:
                    self._after_window.append(event)
                continue
            if (move.once or move.count > 1) and not stay.is_due(heard, move.count, move.once):
                continue
            self._act(stay, event.name, move, event.time)
            if missed:
                event = Input(stay.visit.start_ns, event.name, event.value)
            answer = Answer(event.name, event.value, event.time, stay.visit, bool(move.to))
            self.result.answers.append(answer)
            if move.to:
                mover = stay, move.to
        if mover:
            (stay, target), state = mover, stays[0]
            state.visit.input = stay.visit.input = event.name
            state.visit.input_ns = stay.visit.input_ns = event.time
            if state is not self._stays[0] and not self._stays[0].begun:
                self.result.visits.pop()  # it had timed out, but the answer came in time
            self._timed, self._delay, self._timers.lag = False, None, None
            self._after_window.clear()
            self._enter(target, event.time if event.time > self.time else self.time)
            self._set_deadline()

    def _is_closed(self, stays: list[ActiveState], stay: ActiveState, edge: Any, time: int) -> bool:
        """Whether a timer has closed the window for this answer, while the scene is still up."""
        return any(
            (stay.planned.name, edge) in timer.closed and time > (timer.closes or 0)
            for one in stays
            if (timer := one.timer) and (one.fires is not None or one not in self._stays)
        )

    def _act(self, stay: ActiveState, cause: str, move: Move, time: int) -> None:
        self.taken.add((stay.planned.name, cause, move.to))
        for dose in move.doses:
            self.give(dose, time, stay.planned.name)
        if move.markers or move.trains or move.sound:
            at = time + self._timers.sound_delay if cause == TIMER else None
            self.out += self.outputs.act(move, time, at)
        if move.zero:
            self._zero(move.zero, time)

    def _zero(
        self, names: tuple[str, ...], time: int, beginning: Sequence[ActiveState] = ()
    ) -> None:
        for name in names:
            if name == CLOCK:
                self._timers.zero = self._timers.reached = time
                self.out.append(Zero(time))
            else:
                offset, edges = self.signals.zero(name)
                self.out.append(SignalZero(time, name, offset))
                self.set_levels(edges, time, beginning)

    def _enter(self, name: str, time: int) -> None:
        self._instant_moves = self._instant_moves + 1 if time == self.time else 0
        if self._instant_moves > MAX_INSTANT_MOVES:
            raise BadInput(f"{name!r} is in a loop of states that takes no time.")
        self.time, self._outgoing = time, []
        if self._shows and name != END and (following := self._skip(self._plan[name], time)):
            return self._enter(following, time)
        if self._route and not (self._timed and name == self._route[0]):
            self._cancel_early_sound(time)
        spans = self._session_spans if name == END else self._plan[name].spans
        kept = {}
        for stay in self._stays:
            if stay.planned.name in spans:
                kept[stay.planned.name] = stay
            else:
                self._leave(stay, time)
        self.out.append(State(time, name))
        if name == END:
            self._stays, self.running = list(kept.values()), False
            for visit in self._left:
                visit.measured, self.last_shown = False, visit
            self._before_flip.clear()
            self._after_window.clear()
            self.out += self.outputs.hold(self._stays, time)
            return
        state = entered(self._plan[name], time)
        if self._early:
            self._route = self._route[1:]
            if not self._route:
                state, self._early = self._early, None
        self.result.visits.append(state.visit)
        self._stays = waiting = [state]
        if spans:
            self._stays += [kept.get(span) or entered(self._plan[span], time) for span in spans]
            waiting = [stay for stay in self._stays if not stay.begun]
        if not (self._shows and self._wait_for_flip(waiting, time)):
            self._begin(waiting, time, marked=False)

    def _skip(self, planned: PlannedState, time: int) -> str | None:
        """Pass over a scene that has no time to be seen. Gives the state that follows it."""
        if planned.scene is None or not (planned.then and planned.then.to):
            return None
        timers = self._timers
        goal = None if CLOCK in planned.zero else timers.goal(planned, time)
        if goal is not None:
            flip = time if self._timed else timers.nearest_flip(time + timers.frame // 2)
            if goal >= flip + timers.frame // 2:
                return None
            self._reach(planned.name, goal, flip)
        elif not planned.skipped:
            return None
        passed = entered(planned, time)
        passed.visit.end_ns = time
        self.result.visits.append(passed.visit)
        self._zero(planned.zero, time)
        for dose in planned.doses:
            self.give(dose, time, planned.name)
        self._act(passed, TIMER, planned.then, time)
        return planned.then.to

    def _reach(self, name: str, goal: int, time: int) -> None:
        """An `until` ends at `time`."""
        self._timers.reached = max(goal, self._timers.reached)
        if time - goal > (self._timers.frame // 2 + 1 if self._shows else 0):
            self.out.append(Overrun(time, name, time - goal))

    def _wait_for_flip(self, waiting: list[ActiveState], time: int, waits: bool = False) -> bool:
        """Put the new scene up, if there is one, and say whether the state begins at its flip."""
        scene = scene_of([stay.planned for stay in self._stays])
        same = scene == self._scene
        waits = waits or self._timed or self._awaited > 0
        # Waiting for a flip that changes nothing would only spoil the rhythm of the sounds.
        if not (self._planner.plays and same and is_still(scene)):
            waits = waits or any(stay.planned.scene is not None for stay in waiting)
        if same and not waits:
            self._end_without_flip()
            return False
        # A gap between two timed scenes is whole frames too.
        waiting[0].framed |= self._timed and not same
        markers = tuple(
            [m for stay in waiting if waits and not stay.sound for m in stay.planned.markers]
        )
        sounding = self._with_sound(waiting) if waits and self._planner.plays else []
        route: tuple[str, ...] = ()
        if self._planner.plays and waits and waiting[0].framed and not self._early:
            route, ahead = self._timers.route_to_sound(waiting[0].planned)
        timed = self._timed or bool(sounding or route)
        flip = time if self._timed or not timed else self._timers.flip_for_sound(time)
        self._finding_frames = flip is None
        if flip is None:
            self.out.append(Show(time, self.outputs.next_number(), self._scene, continues=True))
        else:
            self._show(flip, scene, () if sounding else markers, timed)
        if waits:
            self._awaited, self._before_flip = self.outputs.number, []
            self.out += self.outputs.hold(self._stays, time, starting=False)
        for stay in sounding if flip is not None else ():
            self._play(stay, time, flip, markers if stay is sounding[0] else ())
        if route and flip is not None:
            self._route, self._early = route, entered(self._plan[route[-1]], flip + ahead)
            self._play(self._early, time, flip + ahead, self._early.planned.markers)
        return waits

    def _cancel_early_sound(self, time: int) -> None:
        if self._early:
            self.out.append(Silence(time, self._early.sound))
        self._early, self._route = None, ()

    def _show(self, time: int, scene: Scene, markers: tuple[Marker, ...], timed: bool) -> None:
        self._scene = scene
        show = Show(time, self.outputs.next_number(), scene, markers, timed)
        show.continues = len(self.result.visits) > 1 and bool(asked_in(scene))
        self.out.append(show)
        self._ending[show.id], self._left = self._left, []

    def _end_without_flip(self) -> None:
        """The screen stays as it is, so the visits that were left have their true ends."""
        for visit in self._left:
            visit.measured = True
        self._left = []

    def _with_sound(self, waiting: list[ActiveState]) -> list[ActiveState]:
        """Those whose sounds are about to start. The first sound carries all their markers."""
        sounding = []
        for stay in waiting:
            if (
                stay.planned.sound
                and not stay.sound
                and stay.planned.name not in self._session_spans
            ):
                sounding.append(stay)
        if not sounding:
            return sounding
        for stay in self._stays:
            for (name, direction), move in stay.untested.items():
                if move.to and bool(self.levels.get(name)) == direction:
                    return []
        return sounding

    def _begin(self, waiting: list[ActiveState], time: int, marked: bool) -> None:
        sounding = self._with_sound(waiting) if self._planner.plays and not marked else []
        if marked and any(stay.sound for stay in waiting):
            self._timers.lag = 0
        elif sounding:
            self._timers.lag = self._delay
        first = waiting[0]
        markers: tuple[Marker, ...] = ()
        for stay in waiting:
            planned, visit = stay.planned, stay.visit
            entry, visit.start_ns, stay.begun = visit.start_ns, time, True
            if not stay.sound or stay.sound in self.outputs.sounding:
                visit.onset_ns = time
            if again := planned.name in self._suspended:
                stay.continue_from(self._suspended.pop(planned.name))
            else:
                if planned.zero:
                    self._zero(planned.zero, time, waiting)
                if planned.after is not None or planned.until is not None:
                    timer = stay.timer = self._timers.start(planned, stay.framed, entry, time)
                    stay.fires = timer.fires if timer else None
                for dose in planned.doses:
                    self.give(dose, time, planned.name)
                if sounding:
                    markers += planned.markers
                elif not marked:
                    for marker in planned.markers:
                        self.out.append(Mark(time, marker))
            if stay is not first and stay not in sounding:
                self._sustain(stay, time, again)
        for stay in reversed(sounding):
            self._play(stay, time, self._heard_at(time), markers if stay is sounding[0] else ())
            if stay is not first:
                self._sustain(stay, time, again=False)
        for stay in self._stays:
            if stay.untested and (target := self._test_levels(stay, time)):
                return self._enter(target, time)
        self._sustain(first, time, again=False)
        self.out += self.outputs.hold(self._stays, time)

    def _test_levels(self, stay: ActiveState, time: int) -> str | None:
        """Act on what is left of a stay's `already`. Gives the state that this leads to."""
        levels, stay.untested = stay.untested, {}
        for (name, direction), move in levels.items():
            if bool(self.levels.get(name)) == direction:
                self._act(stay, name, move, time)
                if move.to:
                    return move.to
        return None

    def _heard_at(self, time: int) -> int | None:
        """When a sound is to start or stop, if the move at `time` does that. None is at once."""
        return time + (self._delay or 0) if self._delay or self._timed else None

    def _play(
        self, stay: ActiveState, time: int, at: int | None, markers: tuple[Marker, ...] = ()
    ) -> None:
        stay.heard_by = time + self._timers.sound_delay if at is None else at
        self.out.append(self.outputs.play(stay, time, at, markers))

    def _sustain(self, stay: ActiveState, time: int, again: bool) -> None:
        """Start the sound and the trains that last as long as a stay."""
        if stay.planned.sound and not stay.sound:
            self._play(stay, time, self._heard_at(time))
        if stay.planned.trains:
            self.out += self.outputs.start_trains(stay, time, again)

    def _leave(self, stay: ActiveState, time: int) -> None:
        stay.visit.end_ns = time
        if self._shows:
            self._left.append(stay.visit)
        if stay.sound:
            at, timer = self._heard_at(time), stay.timer
            if timer and stay.fires is None and self._delay is not None and stay.planned.after:
                # Its own timer has run out, so the sound gets all of that length, even off a frame.
                whole = stay.heard_by + self._timers.length(stay.planned.after)
                at = whole if whole > (at or time) else at
            self.out.append(Silence(time, stay.sound, at))
        for output in stay.trains:
            self.out.append(StopPulse(time, output))

    def _set_deadline(self) -> None:
        deadline = None
        for stay in self._stays:
            fires = stay.fires
            if fires is not None and (deadline is None or fires < deadline):
                deadline = fires
        self.deadline = deadline if self.running else None
