"""The trial table, and the totals of a session: both derived from its log."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trialrig.devices.boards.valves import estimated_water
from trialrig.devices.calibrations import Calibration, Calibrations
from trialrig.devices.commands import Give, Show
from trialrig.devices.events import Fault, Flip, Given, Late, Notice, Record, Response, Resumed
from trialrig.devices.reflexes import Armed
from trialrig.devices.scenes import asked_in
from trialrig.formats.tables import write_table
from trialrig.formats.units import SECOND
from trialrig.formats.wording import counted, format_duration
from trialrig.sessions import measures
from trialrig.sessions.handlers import handlers_of
from trialrig.sessions.records import End, Measured, Overrun, Row, Step

MAX_WARNINGS = 10
TRIALS = "trials.csv"
UNCONFIRMED = "unconfirmed_ul"  # only a row whose pulse has no confirmed end has this column
COUNTED = ("dropped_frames", "underruns")  # the kinds of notice that become columns
FILLED_IN = ("start_time", "reward_ul", *COUNTED)  # from the log, whatever a task records


class TrialTable:
    """What a log adds up to so far. Feed it the records in order."""

    def __init__(
        self, protocol: Mapping[str, Any] | None = None, calibrations: tuple[Calibration, ...] = ()
    ) -> None:
        """Both are as the log's first line has them."""
        self.rows: list[dict[str, Any]] = []  # one for each finished trial, as in trials.csv
        self.water_ul = 0.0  # confirmed by the board, manual rewards and unfinished trials included
        self.counted: Counter[str] = Counter()  # likewise, what each output gave by number
        self.warnings: dict[str, None] = {}  # the first few different ones, in order
        self.time = 0  # of the newest record
        self.end: End | None = None  # None while the run goes on, or if it was killed
        self.trial: int | None = None  # the open one
        self.correct = self.scored = 0
        # By id, each with its trial. An id below 0 is of a reward that a board was only armed with.
        self.unconfirmed: dict[int, tuple[Give, int | None]] = {}
        self.armed: dict[str, tuple[Armed, list[int]]] = {}  # the boards that have such ids now
        self._armed_ids = count(-1, -1)
        self._last_step: int | None = None  # its trial
        self._calibrations = Calibrations(calibrations)
        self.row_at_end = False  # whether the last row is of a trial that a resume would continue
        self._ends: list[int] = []  # of each row's trial
        self._doubtful = False  # whether a device was silent during the open trial
        self.underruns_measurable = True  # whether the sound card can report them
        self._gaps: dict[int, int] = {}  # the downtime before each resume, by the resume's time
        self._listed = list((protocol or {}).get("columns") or ())
        self._counts: dict[int, Counter[str]] = {}
        self.late: set[int | None] = set()  # trials, and None for anything outside a trial
        self._scene_is_up = False
        self._ends_row: int | None = None  # the timed `Show` that ends the newest row's last scene
        self._page: Show | None = None  # the newest scene outside the trials that asks something
        self._page_onset: int | None = None
        self._recorded: Mapping[str, Any] = {}  # by the task, in the last row
        self._early_answers: dict[str, Any] = {}  # given before the first trial
        self._water: dict[int, float] = {}
        self._watered = "reward_ul" in self._listed

    def add(self, records: Iterable[Record]) -> None:
        record = None
        try:
            for record in records:
                if handle := _HANDLERS.get(type(record)):
                    handle(self, record)
        finally:
            if record is not None:
                self.time = max(self.time, record.time)
                self.end = record if isinstance(record, End) else None

    @property
    def accuracy(self) -> float | None:
        return measures.accuracy(self.correct, self.scored)

    @property
    def unconfirmed_ul(self) -> float:
        """Water that was asked for, and whose end no board has reported. After a kill or an
        unplug, the subject may have had all, some or none of it."""
        return sum(give.volume_ul for give, _ in self.unconfirmed.values())

    def elapsed(self, time: int) -> int:
        """A time of the log, less the downtime that came before it."""
        return time - sum(gap for resumed, gap in self._gaps.items() if resumed <= time)

    def _on_step(self, step: Step) -> None:
        self.trial = self._last_step = step.trial
        self._page = None

    def _on_show(self, show: Show) -> None:
        ends_row = self._scene_is_up and show.timed and self._ends[-1:] == [show.time]
        self._scene_is_up = bool(show.scene)
        if ends_row:
            self._ends_row = show.id
        if self.trial is None and asked_in(show.scene):
            self._page, self._page_onset = show, None

    def _on_flip(self, flip: Flip) -> None:
        if self._page and flip.id == self._page.id:
            self._page_onset = flip.time

    def _on_response(self, response: Response) -> None:
        """An answer outside the trials goes into the row before it, or else into the first."""
        page, onset = self._page, self._page_onset
        if page and onset is not None and response.done and response.name in asked_in(page.scene):
            row = self.rows[-1] if self.rows else self._early_answers
            for name, value in ({response.name: response.value} | response.beside).items():
                # A trial's own answer of the same name must stay.
                name = f"{name}_after" if name in self._recorded else name
                row |= {name: value, f"{name}_reaction_time": (response.time - onset) / SECOND}

    def _on_give(self, give: Give) -> None:
        self._expect(give.id, give)
        if self.trial is None and self.rows and self._last_step and not give.manual:
            self._show_unconfirmed(self.rows[-1], self._last_step)
        for device, (armed, _) in list(self.armed.items()) if self.armed else ():
            outputs = (one.output for gives in armed.gives.values() for one in gives)
            if give.output in outputs and not give.manual:
                self._disarm(device)

    def _expect(self, id: int, give: Give) -> None:
        """A reflex may come just after its trial's row, and still belongs to that trial."""
        if give.duration:
            water = estimated_water(give.output, give.duration, self._calibrations)
            give = replace(give, volume_ul=water)
        self.unconfirmed[id] = give, self.trial if give.manual else self._last_step

    def _on_armed(self, armed: Armed) -> None:
        """Until the log says otherwise, the board may have given the reward."""
        self._disarm(armed.device)
        if gives := {next(self._armed_ids): give for give in armed.largest}:
            self.armed[armed.device] = armed, list(gives)
        for id, give in gives.items():
            self._expect(id, replace(give, time=armed.time))

    def _disarm(self, device: str) -> None:
        for id in self.armed.pop(device, (None, ()))[1]:
            _, trial = self.unconfirmed.pop(id)
            if trial and trial <= len(self.rows):
                self._show_unconfirmed(self.rows[trial - 1], trial)

    def _on_given(self, given: Given) -> None:
        self.water_ul += given.volume_ul
        give, trial = self.unconfirmed.pop(given.id, (None, None))
        if give and give.count:
            self.counted[given.output] += give.count
        if give and trial and not give.manual:
            if trial > len(self.rows):
                self._water[trial] = self._water.get(trial, 0.0) + given.volume_ul
            elif given.volume_ul:
                self._show_water()
                self.rows[trial - 1]["reward_ul"] += given.volume_ul
                self._show_unconfirmed(self.rows[trial - 1], trial)

    def _show_unconfirmed(self, cells: dict[str, Any], trial: int) -> None:
        cells.pop(UNCONFIRMED, None)
        gives = (give for give, asked_in in self.unconfirmed.values() if asked_in == trial)
        if water := sum(give.volume_ul for give in gives if not give.manual):
            cells[UNCONFIRMED] = water

    def _show_water(self) -> None:
        """From the first water on, every row has `reward_ul`."""
        if not self._watered:
            self._watered = True
            for row in self.rows:
                row.setdefault("reward_ul", 0.0)

    def _on_notice(self, notice: Notice) -> None:
        if notice.text and len(self.warnings) < MAX_WARNINGS:
            self.warnings[notice.text] = None
        if notice.kind == "underruns_not_measurable":
            self.underruns_measurable = False
        if notice.kind == "late_sound":
            self.late.add(self.trial)
        if notice.kind == "dropped_frames" and notice.details.get("show", "") == self._ends_row:
            self.late.add(len(self.rows))
            self.rows[-1][self._late_column] = 1
        if self.trial and notice.kind in COUNTED:
            self._counts.setdefault(self.trial, Counter())[notice.kind] += notice.count

    def _on_late(self, cause: Late | Overrun) -> None:
        self.late.add(self.trial)

    def _on_fault(self, fault: Fault) -> None:
        """What a device was asked while it was silent may not have been presented."""
        self.armed.pop(fault.device, None)
        if fault.since is not None:
            self._doubtful = self.trial is not None
            for row in self.rows[bisect(self._ends, fault.since) :]:
                row["interrupted"] = 1

    def _on_resumed(self, resumed: Resumed) -> None:
        self._gaps[resumed.time] = resumed.gap
        self.armed.clear()
        self._calibrations = Calibrations(resumed.calibrations)
        if self.row_at_end:
            self.row_at_end, row = False, self.rows.pop()
            self._ends.pop()
            self._score(row, -1)
            self.trial = trial = row["trial"]
            self._water[trial] = row.get("reward_ul", 0.0)
            self._counts[trial] = Counter({kind: row[kind] for kind in COUNTED})

    def _score(self, cells: Mapping[str, Any], weight: int) -> None:
        if (score := measures.score(cells.get("outcome"))) is not None:
            self.correct += weight * score
            self.scored += weight

    @property
    def _late_column(self) -> str:
        """In the newest row. A task or a table may have its own `late`, as for a late answer."""
        return "timing_late" if "late" in self._recorded else "late"

    def _on_row(self, row: Row) -> None:
        cells = {"trial": row.trial, **self._early_answers, **row.values}
        self._early_answers, self._recorded = {}, row.values
        if row.provisional:  # empty until they are measured
            cells |= dict.fromkeys(row.provisional)
        cells["start_time"] = row.start / SECOND
        water = self._water.pop(row.trial, 0.0)
        if "reward_ul" in cells or water or self._watered:
            self._show_water()
            cells["reward_ul"] = water
        cells["interrupted"] = int(row.interrupted or self._doubtful)
        counts = self._counts.pop(row.trial, None)
        for kind in COUNTED:
            cells[kind] = counts[kind] if counts else 0
        if not self.underruns_measurable:
            cells["underruns"] = cells["underruns"] or None
        cells[self._late_column] = int(row.trial in self.late)
        if self.unconfirmed:
            self._show_unconfirmed(cells, row.trial)
        self.rows.append(cells)
        self._ends.append(row.time)
        self._score(cells, 1)
        self.trial, self.row_at_end, self._doubtful = None, row.at_end, False
        self._ends_row = None
        if row.failure:
            self.warnings[f"The task could not record its last trial: {row.failure}"] = None

    def _on_measured(self, measured: Measured) -> None:
        if 0 < measured.trial <= len(self.rows):
            self.rows[measured.trial - 1] |= measured.values

    @property
    def columns(self) -> list[str]:
        """In the task's order. One that trialrig fills in, and that the protocol lists under
        `columns`, follows the column that is listed before it."""
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        for before, name in pairwise(self._listed):
            if name in FILLED_IN and before in names and name in names:
                names.remove(name)
                names.insert(names.index(before) + 1, name)
        return names or ["trial", "start_time"]

    def write(self, session: Path) -> None:
        write_table(session / TRIALS, self.columns, self.rows)


_HANDLERS = handlers_of(TrialTable)


def progress(trial_table: TrialTable, time: int | None = None) -> str:
    """The trials, accuracy, water and time so far, on one line."""
    parts = [counted(len(trial_table.rows), "trial")]
    if (accuracy := trial_table.accuracy) is not None:
        parts.append(f"{accuracy:.0%} correct")
    if trial_table.water_ul:
        parts.append(f"{round(trial_table.water_ul, 1):.10g} ul of water")
    if trial_table.end and trial_table.unconfirmed_ul:
        parts.append(f"{round(trial_table.unconfirmed_ul, 1):.10g} ul unconfirmed")
    parts += [f"{count} from {output}" for output, count in trial_table.counted.items()]
    elapsed = trial_table.elapsed(trial_table.time if time is None else time)
    return f"{', '.join(parts)} in {format_duration(elapsed)}"
