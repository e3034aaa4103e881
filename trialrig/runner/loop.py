"""The one loop: it takes each event from the rig, and sends and logs what the run makes of it."""

import gc
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from trialrig.devices.commands import Command, FindFrames, Show, SignalValues
from trialrig.devices.events import (
    Deadline,
    Event,
    Given,
    Input,
    Notice,
    Record,
    Resumed,
    Reward,
    Sample,
)
from trialrig.devices.scenes import is_animated
from trialrig.errors import BadInput
from trialrig.runner.input_monitor import InputMonitor
from trialrig.runner.run import Run
from trialrig.runner.task_driver import TaskDriver
from trialrig.sessions.records import Crossing, End, Row
from trialrig.sessions.samples import MICROSECOND, SamplePacker
from trialrig.sessions.trials import FILLED_IN, TrialTable

DRY_BATCH = 200  # lines that an unhurried dry run may hold back within a trial


class OpenRig(Protocol):
    """Real devices on the real clock, or simulated ones on a virtual clock."""

    def now(self) -> int: ...

    def wait(self, until: int | None) -> list[Event]:
        """The next events; none only once `until` has come."""

    def send(self, command: Command) -> None: ...

    def prepare(self, command: Command) -> None: ...


class Loop:
    def __init__(
        self,
        run: Run,
        task_driver: TaskDriver,
        rig: OpenRig,
        write: Callable[[Sequence[Record]], None],
        trial_table: TrialTable,
        live: bool,
        watched: bool,
    ) -> None:
        """A `watched` run writes each line at once; another, at least with each trial's row."""
        self._run = run
        self._task_driver = task_driver
        self._rig = rig
        self._write = write
        self._trial_table = trial_table
        self._live = live
        self._monitor = InputMonitor(run.protocol)
        self._batch = 0 if watched else DRY_BATCH
        self._unwritten: list[Any] = []  # records, and samples that are yet to be packed
        self._samples = SamplePacker()
        self._must_pack = False
        self._crossings: list[Crossing] = []
        self._feeds_screen = live and bool(run.protocol.file.signals)
        self._fed: SignalValues | None = None  # the last, while the scene uses signals
        self._prepared = run.step_number
        self._frames_wanted: int | None = None
        self._trials = run.trials
        self._not_recorded = set(FILLED_IN)  # by the task, so far
        self._unused: set[str] = set()

    def begin(self, first: Callable[[int], Event]) -> None:
        """Take the inputs' present levels, so that they are no edges, and then the first event."""
        for event in self._rig.wait(-1) if self._live else ():
            self.take(event)
        self.take(first(self._rig.now()))

    def turn(self) -> None:
        """Go on until the run has ended."""
        run, wait, take = self._run, self._rig.wait, self.take
        try:
            while run.end is None:
                events = wait(run.deadline)
                for event in events:
                    take(event)
                if not events and run.deadline is not None:
                    take(Deadline(run.deadline))
        finally:
            self._end_samples()
            self._flush()

    def take(self, event: Event) -> None:
        run, rig = self._run, self._rig
        now = rig.now()
        while run.deadline is not None and run.overdue(event, now):
            self.take(Deadline(run.deadline))
        if run.end is not None and type(event) is not Resumed:
            return
        self._handle(self._within_limit(event) if type(event) is Reward else event, now)
        while run.wants_step and not run.busy:
            self._send(self._think())
            self._send(self._task_driver.act())
        if run.end is not None:
            self._close_task(run.end)
        # The outputs have gone. All that follows is off their path.
        new_row = run.trials != self._trials
        if new_row or len(self._unwritten) > self._batch:
            self._trials = run.trials
            self._flush()
        if self._fed and (values := run.signal_values()) != self._fed.values:
            self._fed = SignalValues(now, self._fed.id, values)
            rig.send(self._fed)
        if self._live:
            self._look_ahead(new_row)
        if type(event) is Input or type(event) is Given or type(event) is Sample:
            for warning in self._monitor.see(event):
                self.take(warning)
        while self._crossings:
            for warning in self._monitor.see(self._crossings.pop(0)):
                self.take(warning)
        if new_row:
            self._warn_of_unused_columns()

    def _within_limit(self, reward: Reward) -> Event:
        """The controls have checked it, but the subject may have earned a reward since then."""
        try:
            self._run.check_manual(reward)
        except BadInput as error:
            text = f"A manual reward was not given. {error}"
            return Notice(reward.time, "controls", "reward_refused", text)
        return reward

    def _handle(self, event: Event, now: int) -> None:
        """Samples are written before any line that they could bear on."""
        event.handled = now
        if type(event) is Sample:
            event.time -= event.time % MICROSECOND
            records = self._run.handle(event)
            if self._samples.add(event) or records:
                self._end_samples()
        else:
            records = self._run.handle(event)
            if self._samples.due is not None and (records or type(event) not in (Input, Notice)):
                self._end_samples()
            self._unwritten.append(event)
        if records:
            self._send(records)

    def _end_samples(self) -> None:
        """Packing them takes a while, so it waits until the outputs have gone."""
        if self._samples.due is not None:
            self._unwritten.append(self._samples)
            self._samples, self._must_pack = SamplePacker(), True

    def _think(self) -> list[Record]:
        return self._task_driver.think()

    def _send(self, records: list[Record]) -> None:
        for record in records:
            if isinstance(record, Command):
                if self._feeds_screen and type(record) is Show:
                    self._feed(record)
                self._rig.send(record)
            elif type(record) is Crossing:
                self._crossings.append(record)
            elif type(record) is Row:
                self._unused |= record.values.keys() & self._not_recorded
        self._unwritten += records

    def _feed(self, show: Show) -> None:
        """A scene that uses signals needs their values for its first frame."""
        self._fed = None
        if is_animated(show.scene):
            self._fed = SignalValues(show.time, show.id, self._run.signal_values())
            self._rig.send(self._fed)

    def _last_notices(self) -> Sequence[Record]:
        return ()

    def _close_task(self, end: End) -> None:
        """The row of a trial that the end has broken off goes before the log's last line."""
        self._unwritten.pop()
        self._unwritten += self._last_notices()
        self._flush()
        if row := self._task_driver.close():
            end.trials += 1
            self._unwritten.append(row)
        self._unwritten.append(end)

    def _warn_of_unused_columns(self) -> None:
        if names := self._unused & self._not_recorded:
            self._not_recorded -= names
            listed = " and ".join(map(repr, sorted(names)))
            text = (
                f"trialrig fills in {listed} itself, and does not use what the task records "
                "there. Remove that from `run.record(...)`, or choose another name."
            )
            self.take(Notice(self._rig.now(), "task", "reserved_column", text))

    def _flush(self) -> None:
        records, self._unwritten = self._unwritten, []
        if self._must_pack:
            records = [one.pack() if type(one) is SamplePacker else one for one in records]
            self._must_pack = False
        self._write(records)
        self._trial_table.add(records)

    def _look_ahead(self, new_row: bool) -> None:
        run = self._run
        if run.step_number != self._prepared and not run.paused:
            self._prepared = run.step_number
            for planned in run.plan.values():
                for command in planned.commands():
                    self._rig.prepare(command)
        if (time := run.frames_wanted()) != self._frames_wanted:
            self._frames_wanted = time
            self._rig.send(FindFrames(time or 0, wanted=time is not None))
        if new_row:
            gc.collect(1)  # only this trial's objects: the rest are frozen or old
