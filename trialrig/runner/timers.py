"""When a state's timer runs out: on a frame, on the clock, or in step with a sound.

Like the machine that uses it, this has no clock, thread or I/O. Times are nanoseconds.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from trialrig.devices.answer_window import AnswerWindow
from trialrig.devices.commands import LEAD
from trialrig.devices.scenes import Scene, is_still
from trialrig.formats.units import MILLISECOND, SECOND, Quantity, nanoseconds
from trialrig.runner.protocol.plan import Plan, PlannedState, whole_frames
from trialrig.runner.protocol.planner import Planner
from trialrig.runner.protocol.syntax import END, Edge

GRACE = 0.25  # of a frame: how long an answer has to reach the run, after its window has closed
LEAST_GRACE = 2 * MILLISECOND  # the buttons are read every millisecond
LONGEST_STALL = 200 * MILLISECOND  # for which outputs stay on, to wait for the screen's presses
LEAST_LEAD = 0.45  # of a frame: the least time that the next scene gets to be drawn
MARKER_LEAD = 4 * MILLISECOND  # a sound's marker must reach the screen before its scene does
FRAMES_KNOWN_FOR = 10 * SECOND  # after a flip; then an error in the measured frame starts to show
FIND_FRAMES_AHEAD = 200 * MILLISECOND  # of a timer's end that is further than that from a flip


class Timer(Struct, gc=False):
    due: int  # when its state or span ends
    fires: int  # when the machine moves. If that is earlier, `due` is a flip.
    lag: int | None = None  # `Timers.lag`, once it has fired
    closes: int | None = None  # an answer after this does not count
    closed: frozenset[tuple[str, Edge]] = frozenset()  # those answers, by state or span
    goal: int | None = None  # the time that its `until` asks for
    unsure: bool = False  # whether `due` is a flip that is too far ahead to be known exactly


class Timers:
    def __init__(self, planner: Planner, frame: int, sound_delay: int) -> None:
        self.frame = frame
        self.lead = round(LEAD * frame)
        self.sound_delay = sound_delay
        self.plan: Plan = {}
        self.entry = ""  # of the present step
        self.last_flip: int | None = None
        self.zero = 0  # of the clock
        self.reached = 0  # the goal of the latest `until`
        # How far the sounds of the present chain of timers are behind their states. It is 0 for a
        # sound that began at a flip, and None if the chain has no sound yet.
        self.lag: int | None = None
        self._planner = planner
        self._sound_lead = max(sound_delay, self.lead + MARKER_LEAD)

    def start(self, planned: PlannedState, framed: bool, entered: int, time: int) -> Timer | None:
        """The timer of a state or span that was `entered`, and then began at `time`.

        It is `framed` if it has a scene, or is a gap after a timed one.
        """
        goal = self.goal(planned, entered)
        if goal is not None:
            length = max(0, goal - time)
        elif planned.after is not None:
            length = self.length(planned.after)
        else:
            return None
        if not self._planner.shows:
            return Timer(time + length, time + length, self.lag, goal=goal)
        answers = awaited(self.plan, planned, self._planner.session_spans)
        if self._planner.plays or goal is not None:
            if self._changes_scene(planned):
                framed |= goal is not None or bool(self.lag)
            elif self._planner.plays and not any(move_on for _, _, move_on in answers):
                framed = False
        if not framed:
            return self._exact(time, length, goal)
        timer = self._on_a_frame(planned, time, length, goal)
        if answers:
            self._wait_for_answers(timer, planned, time + length + (self.lag or 0), answers)
        timer.fires = min(max(timer.fires, time), timer.due - 1)
        timer.unsure = timer.due - (self.last_flip or timer.due) > FRAMES_KNOWN_FOR
        return timer

    def corrected(self, planned: PlannedState, timer: Timer) -> Timer:
        """An `unsure` timer, moved onto the frames as the last flip shows them."""
        end = timer.goal or timer.closes or timer.due
        moved = self._ending_at(planned, self.nearest_flip(end), timer.goal)
        if timer.closes is not None:
            answers = awaited(self.plan, planned, self._planner.session_spans)
            self._wait_for_answers(moved, planned, timer.closes, answers)
        moved.unsure = moved.due - (self.last_flip or 0) > FRAMES_KNOWN_FOR
        return moved

    def window(self, planned: PlannedState, timer: Timer, outputs_on: bool) -> AnswerWindow | None:
        """The wait for answers that a timer ends, if it ends one."""
        answers = awaited(self.plan, planned, self._planner.session_spans)
        if not answers:
            return None
        inputs = frozenset(edge[0] for _, edge, _ in answers)
        closes = timer.due if timer.closes is None else timer.closes
        patience = LEAST_GRACE if timer.closes is None else LONGEST_STALL
        return AnswerWindow(inputs, closes, timer.fires, patience if outputs_on else None)

    def length(self, after: Quantity) -> int:
        return int(after) * self.frame if after.kind == "frames" else nanoseconds(after)

    def goal(self, planned: PlannedState, entered: int) -> int | None:
        """The time that `until` asks for, of a state or span that was entered at `entered`."""
        if planned.until is None:
            return None
        if not planned.every:
            return self.zero + planned.until
        # A flip may be up to half a frame past the multiple that it stands for.
        slack = self.frame // 2 if self._planner.shows else 0
        passed = max(entered - slack - 1, self.reached, self.zero) - self.zero
        return self.zero + (passed // planned.until + 1) * planned.until

    def nearest_flip(self, time: int) -> int:
        if self.last_flip is None:
            return time
        return self.last_flip + round((time - self.last_flip) / self.frame) * self.frame

    def flip_for_sound(self, time: int) -> int | None:
        """The first flip at which a sound can begin too. None if the frames' times are unknown."""
        if self.last_flip is None or time - self.last_flip > FRAMES_KNOWN_FOR:
            return None
        return self.nearest_flip(time + self._sound_lead + self.frame // 2)

    def route_to_sound(self, planned: PlannedState) -> tuple[tuple[str, ...], int]:
        """The states that timers lead through to a sound, if they are too short for the card's
        delay, and their length. That sound must be ordered with this state's scene."""
        route: tuple[str, ...] = ()
        length = 0
        while planned.after is not None and not planned.already and self._changes_scene(planned):
            length += whole_frames(planned.after, self.frame) * self.frame
            following = self._entered(planned)
            if not following or length >= self.sound_delay:
                break
            if awaited(self.plan, planned, self._planner.session_spans):
                break
            planned = following[0]
            route += (planned.name,)
            if planned.sound and not any(one.already for one in following):
                return route, length
        return (), 0

    def _exact(self, time: int, length: int, goal: int | None) -> Timer:
        lag = self.lag if goal is None else None
        if lag is not None:
            # A sound that began at a flip had no delay. The next has, and must keep its distance.
            early = min(length, self.sound_delay - lag)
            length, lag = length - early, lag + early
        return Timer(time + length, time + length, lag, goal=goal)

    def _on_a_frame(self, planned: PlannedState, time: int, length: int, goal: int | None) -> Timer:
        if goal is not None and self.last_flip is None:
            return Timer(time + length, time + length - self.frame // 2, goal=goal)
        if planned.after is not None and time == self.last_flip:
            due = time + whole_frames(planned.after, self.frame) * self.frame
        else:
            end = time + length + (self.lag or 0 if goal is None else 0)
            due = self.nearest_flip(max(end, time + self.frame))
        return self._ending_at(planned, due, goal)

    def _ending_at(self, planned: PlannedState, due: int, goal: int | None) -> Timer:
        lead = (
            self._sound_lead if self._planner.plays and self._starts_sound(planned) else self.lead
        )
        return Timer(due, due - lead, goal=goal)

    def _wait_for_answers(
        self, timer: Timer, planned: PlannedState, end: int, answers: list[tuple[str, Edge, bool]]
    ) -> None:
        """Move only when every answer in the window has come, so that none is contradicted."""
        grace, lead = max(round(GRACE * self.frame), LEAST_GRACE), timer.due - timer.fires
        if timer.goal is not None:  # the clock comes first, so the window gives way
            timer.closes = timer.fires - grace
        elif lead == self.lead:
            least_lead = round(LEAST_LEAD * self.frame)
            timer.closes, timer.due = end, timer.due + self.frame
            while timer.due - least_lead < end + LEAST_GRACE:
                timer.due += self.frame
            timer.fires = max(timer.due - lead, min(end + grace, timer.due - least_lead))
        else:
            timer.closes = end
            timer.due = self.nearest_flip(end + grace + lead + self.frame // 2)
            timer.fires = timer.due - lead
        # An answer that means the same in the next state has one window, with no gap in it.
        later = self._entered(planned)
        timer.closed = frozenset(
            (name, edge)
            for name, edge, _ in answers
            if not any(one.when.get(edge) == self.plan[name].when[edge] for one in later)
        )

    def _entered(self, planned: PlannedState) -> list[PlannedState]:
        """The state and the spans that a timer leads to; none for `end`."""
        target = destination(self.plan, planned)
        return [] if target in (None, END) else self._with_spans(str(target))

    def _with_spans(self, state: str) -> list[PlannedState]:
        return [self.plan[name] for name in (state, *self.plan[state].spans)]

    def _changes_scene(self, planned: PlannedState) -> bool:
        """After `end`, the next step is taken to start where this one did."""
        if planned.name not in self._planner.states:
            return True
        following = self._entered(planned)
        if not following and planned.then and planned.then.to:
            following = self._with_spans(self.entry)
            if any(one.name in self._planner.varying_scenes for one in following):
                return True
        scene = scene_of(self._with_spans(planned.name))
        return scene != scene_of(following) or not is_still(scene)

    def _starts_sound(self, planned: PlannedState) -> bool:
        target = destination(self.plan, planned)
        if target and self.route_to_sound(self.plan[self.entry if target == END else target])[0]:
            return True
        if target == END:
            return self._planner.starts_with_sound
        return any(one.sound for one in self._entered(planned) if one.name not in planned.spans)


def scene_of(names: Iterable[PlannedState]) -> Scene:
    """What a state and then its spans show together. The state's scene is on top."""
    scene: Scene = ()
    for planned in names:
        scene = (planned.scene or ()) + scene
    return scene


def destination(plan: Plan, planned: PlannedState) -> str | None:
    """Where a timer leads, past any scenes of 0 ms."""
    target = planned.then.to if planned.then else None
    for _ in plan:
        if target not in plan or not (following := plan[target]).skipped:
            break
        target = following.then.to if following.then else None
    return target


def awaited(
    plan: Plan, planned: PlannedState, session_spans: Sequence[str]
) -> list[tuple[str, Edge, bool]]:
    """The answers that could no longer be given if this timer fired ahead of its frame.

    Each is a state or span that the timer ends, its edge, and whether that moves the machine.
    """
    target = destination(plan, planned)
    if target is None or planned.then is None:
        return []
    kept = session_spans if target == END else plan[target].spans
    within = [name for name, state in plan.items() if planned.name in state.spans]
    # An answer that only marks or gives can still be acted on a moment later, within its step.
    final = target == END or bool(planned.then.doses)
    return [
        (name, edge, bool(move.to))
        for name in (planned.name, *planned.spans, *within)
        if name not in kept
        for edge, move in plan[name].when.items()
        if move.to or final
    ]
