"""One session as the page shows it: its tile, and its own view."""

import json
import time
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

from trialrig.analysis.diagrams.state_diagram import diagram
from trialrig.console.web.refusals import for_page
from trialrig.devices.events import Stop
from trialrig.errors import BadInput
from trialrig.formats.units import SECOND
from trialrig.runner.controls.mailbox import Control, Mailbox
from trialrig.runner.controls.manual_reward import valves_of
from trialrig.runner.protocol.loader import Protocol, logged_protocol
from trialrig.runner.protocol.syntax import actions_of
from trialrig.sessions.log_writer import is_running
from trialrig.sessions.measures import choices_made, score
from trialrig.sessions.reader import SOUND
from trialrig.sessions.status import SILENT, SessionStatus
from trialrig.sessions.subjects.record import CORRECTIONS, subject_of
from trialrig.sessions.subjects.session_index import folder_now

TRACE = 30 * SECOND  # of the inputs and outputs
MOST_AT_ONCE = 100_000  # records, so that one very fast dry run cannot hold up the rest
ACTIVE = ("running", "paused", "fault", "frozen")
SEARCH_EVERY = 0.3  # seconds, for a folder that has been moved
MOST_INCIDENTS = 200


class SessionView:
    """Raises BadInput until the log has its first line."""

    def __init__(self, name: str, session: Path, mailbox: Mailbox | None = None) -> None:
        self.name, self.mailbox = name, mailbox
        self._open(session)
        self.header = self.status.header
        self.subject = self.header.subject
        self.rig = self.rig_name  # as its tile has it
        self.running = True
        self._left_at = 0  # the log's size when no process was last found writing it
        self._read_error = ""
        self._next_search = 0.0
        self._changed: tuple[dict[str, str], Protocol, dict[str, Any]] | None = None

    @property
    def rig_name(self) -> str:
        return "" if self.header.simulation else str(self.status.rig.get("name", ""))

    @property
    def rig_path(self) -> str:
        return "" if self.header.simulation else self.status.rig.get("path") or ""

    @property
    def phase(self) -> str:
        """Such as `running`, `paused` or `ended`."""
        status = self.status
        if end := status.trial_table.end:
            return "failed" if end.fault else "ended"
        if not self.running:
            return "failed"
        if status.silence() > SILENT:
            return "frozen"
        return "fault" if status.faults else "paused" if status.paused else "running"

    def refresh(self) -> None:
        try:
            self._follow_move()
            # In this order, a run that has just ended is never taken for a killed one.
            held = is_running(self.session)
            self.status.read(MOST_AT_ONCE if held else None)
            if not held:
                self._left_at, self.status.heartbeat = self.status.log.offset, None
            # A resume holds the log while it asks its questions, but writes nothing yet.
            self.running, self._read_error = self.status.log.offset != self._left_at, ""
            if (self.session / CORRECTIONS).exists():
                self.subject = subject_of(self.session)
        except FileNotFoundError:
            self._unreadable(f"There is no log in {self.session} any more. See the Sessions page.")
        except (BadInput, OSError) as error:
            self._unreadable(for_page(error))

    def send(self, control: Control) -> None:
        mailbox = self._own_mailbox()
        if isinstance(control, Stop):
            return mailbox.ask_to_stop()
        if self.phase == "frozen":
            raise BadInput("The run is not responding. Wait, or press “Force it to end”.")
        mailbox.send(control)

    def kill(self) -> None:
        """End a frozen run by force. The boards shut their outputs, and the log stays whole."""
        process = self._own_mailbox().process()
        if self.phase != "frozen" or not process:
            raise BadInput("The run is responding again, so nothing was done.")
        process.kill()

    def tile(self) -> dict[str, Any]:
        status, header, trial_table = self.status, self.header, self.status.trial_table
        phase, end = self.phase, trial_table.end
        active = phase in ACTIVE
        return {
            "id": self.name,
            "rig": self.rig,
            "title": self.rig or " on ".join(filter(None, ["Dry run", header.rig.get("name")])),
            "subject": self.subject,
            "protocol": header.tags.curriculum or header.protocol.get("name", ""),
            "source": header.tags.source or header.source,
            "stage": header.tags.stage,
            "block": status.block if active else "",
            "dry": header.dry_run,
            "status": phase,
            "killed": not (active or end or self._read_error),
            "controlled": active and bool(status.heartbeat),
            "resumable": not (self.running or self._read_error or (end and end.finished)),
            "finishing": status.finishing,
            "state": status.state if phase == "running" else "",
            "seconds": trial_table.elapsed(self._now()) / SECOND,
            "trials": len(trial_table.rows),
            "accuracy": trial_table.accuracy,
            "most_chosen": _most_chosen(trial_table.rows),
            "water_ul": trial_table.water_ul,
            "concerns": status.concerns() if active else self._concerns_at_end(),
            "reason": end.reason if end and not end.fault else "",
            "lines": status.log.line,
        }

    def layout(self) -> dict[str, Any]:
        """What stays the same until a parameter is changed."""
        protocol, _ = self._as_changed()
        states = {**protocol.file.states, **protocol.file.spans}.values()
        plays = any(keys.play or any(one.play for one in actions_of(keys)) for keys in states)
        return {
            "diagram": diagram(protocol),
            "inputs": [*protocol.inputs, *protocol.file.thresholds],
            "signals": [(name, self.status.signal_unit(name)) for name in protocol.file.signals],
            "outputs": [*protocol.outputs, SOUND] if plays else protocol.outputs,
            "has_curve": bool(protocol.file.analysis),
            "has_markers": bool(protocol.file.markers),
        }

    def detail(self, rows_known: int) -> dict[str, Any]:
        """What its own view needs besides the tile, less the rows that the page has already."""
        status, now = self.status, self._now()
        elapsed = status.trial_table.elapsed
        return {
            "now": now / SECOND,
            "first_row": rows_known,
            "rows": [_plotted(row) for row in status.trial_table.rows[rows_known:]],
            "on": [*status.inputs, *status.outputs],
            "counts": status.counts,
            "edges": [
                (at / SECOND, period.name, on)
                for period in (*status.pokes, *status.output_periods)
                for at, on in ((period.start, True), (period.end, False))
                if at is not None and at > now - TRACE
            ],
            "signals": status.signals,
            "samples": [
                (line.samples.time / SECOND, line.samples.latest)
                for line in status.sample_lines
                if line.samples.time > now - TRACE
            ],
            "incidents": [(elapsed(i.time) / SECOND, i.text) for i in status.incidents][
                -MOST_INCIDENTS:
            ],
            **self._as_changed()[1],
        }

    @cached_property
    def _protocol(self) -> Protocol:
        return logged_protocol(self.header)

    def _open(self, session: Path) -> None:
        self.status = SessionStatus(session, self.mailbox.heartbeat if self.mailbox else None)
        self.session = session

    def _follow_move(self) -> None:
        if not self.session.is_dir() and time.monotonic() > self._next_search:
            self._next_search = time.monotonic() + SEARCH_EVERY
            if (folder := folder_now(self.session)).is_dir():
                self._open(folder.resolve())

    def _unreadable(self, error: str) -> None:
        self.running, self._read_error = False, error

    def _own_mailbox(self) -> Mailbox:
        if not self.running:
            raise BadInput("The run has ended.")
        if not (self.mailbox and self.status.heartbeat):
            raise BadInput(
                "This run cannot be controlled from here. Use the computer that runs it."
            )
        return self.mailbox

    def _now(self) -> int:
        return self.status.now() if self.running else self.status.trial_table.time

    def _as_changed(self) -> tuple[Protocol, dict[str, Any]]:
        """The protocol with the operator's changes, and what the controls show of it."""
        changes = self.status.changes
        if not self._changed or self._changed[0] != changes:
            protocol = self._protocol.with_settings(changes)
            values = {name: _as_typed(value) for name, value in protocol.settings().items()}
            shown = {"values": values, "valves": valves_of(protocol)}
            self._changed = dict(changes), protocol, shown
        return self._changed[1:]

    def _concerns_at_end(self) -> list[str]:
        end = self.status.trial_table.end
        if self._read_error or (end and end.fault):
            return [self._read_error or (end.reason if end else "")]
        return [] if end else ["The run was killed. Everything that it logged is saved."]


def _most_chosen(rows: list[dict[str, Any]]) -> tuple[str, float] | None:
    """Of two choices, the more common one, with its share. This is not a curriculum's `bias`."""
    choices = Counter(choices_made(row.get("choice") for row in rows))
    if len(choices) != 2 and set(choices) not in ({"left"}, {"right"}):
        return None
    side, count = choices.most_common(1)[0]
    return side, count / choices.total()


def _plotted(row: dict[str, Any]) -> list[Any]:
    return [score(row.get("outcome")), row.get("choice"), row.get("reaction_time")]


def _as_typed(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
