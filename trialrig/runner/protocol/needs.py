"""What a protocol asks of a rig, and whether a given rig can do it."""

from collections.abc import Iterator

import msgspec

from trialrig.devices.commands import Command, Give, Hold, Mark, Marker, Play, Show
from trialrig.devices.device import ChecksNeeds, Needs
from trialrig.devices.rig import Rig
from trialrig.devices.screen.settings import ScreenSettings, own_keys, unknown_or_key
from trialrig.devices.simulated_rig import DEFAULT_FRAME
from trialrig.errors import BadInput
from trialrig.formats.units import SECOND
from trialrig.runner.protocol.checks import places
from trialrig.runner.protocol.loader import Protocol
from trialrig.runner.protocol.plan import PlannedState, whole_frames
from trialrig.runner.protocol.rig_checks import held_by_task, holds_too_long, signal_mistakes
from trialrig.runner.protocol.syntax import actions_of
from trialrig.runner.protocol.templates import blanks, possible, structs_in

_DEVICES = {Show: "a screen", Play: "a sound card", Mark: "a device for markers"}


def needs_of(protocol: Protocol) -> Needs:
    commands = tuple(command for command, _ in _commands(protocol))
    markers = tuple(Marker(name, code) for name, code in protocol.file.markers.items())
    drawn = tuple(dict.fromkeys(_drawn(protocol)))
    return Needs(
        protocol.inputs,
        commands,
        markers,
        protocol.files,
        protocol.file.background,
        drawn=drawn,
        on_screen=protocol.on_screen,
        signals=protocol.file.signals,
    )


def check_rig(
    protocol: Protocol, rig: Rig, calibrated: bool, running: Protocol | None = None
) -> None:
    """Raise BadInput with all that the rig lacks, its calibrations included if `calibrated`.

    For a change in mid-run, `running` is the protocol that the devices were opened for.
    """
    commands = _commands(protocol)
    offered = {
        "input": [
            *rig.inputs,
            *protocol.file.thresholds,
            *protocol.on_screen,
            *keys_by_own_name(protocol, rig),
        ],
        "output": rig.outputs,
    }
    on_rig = f"on the rig {rig.name!r}"
    firsts = {(use.what, use.name): use for use in reversed(protocol.uses)}
    mistakes = [
        f"{use.where}: {on_rig}, {unknown_or_key(use.what, use.name, offered[use.what])}"
        for use in reversed(firsts.values())
        if use.what in offered and use.name not in offered[use.what] and not rig.piloting
    ]
    mistakes += [
        f"{use.where}: {on_rig}, {device} has an input {use.name!r} too. Choose another name here."
        for use in firsts.values()
        if use.what in ("question", "click")
        for device, driver in rig.drivers.items()
        if use.name in driver.offers().inputs and not isinstance(driver, ScreenSettings)
    ]
    lacking: dict[str, str] = {}
    for command, where in commands:
        kind = type(command)
        if kind in _DEVICES and not rig.takers(command) and not (rig.piloting and kind is Mark):
            lacking.setdefault(f"this needs {_DEVICES[kind]}, and there is none", where)
        try:
            rig.check(command, calibrated)
        except BadInput as error:
            mistakes.append(f"{where}: {on_rig}, {error}")
    mistakes += [f"{where}: {lack} {on_rig}." for lack, where in lacking.items()]
    for valve in valves_used(protocol, rig) if calibrated and not mistakes else ():
        try:  # even one that is opened for a time gives water, which must be counted
            rig.water_by_time(valve, 0)
        except BadInput as error:
            mistakes.append(f"{protocol.document.where}: {on_rig}, {error}")
    mistakes += _marker_collisions(protocol, rig)
    mistakes += [*signal_mistakes(protocol, rig), *holds_too_long(protocol, rig, frame_of(rig))]
    for name, driver in rig.drivers.items():
        try:
            if isinstance(driver, ChecksNeeds) and not mistakes:
                calibrations = rig.calibrations if calibrated else None
                opened_with = needs_of(running) if running else None
                driver.check_needs(needs_of(protocol), calibrations, opened_with)
        except BadInput as error:
            mistakes.append(f"{protocol.document.where}: {on_rig}, {name}: {error}")
    if mistakes:
        raise BadInput(*list(dict.fromkeys(mistakes))[:100])


def keys_by_own_name(protocol: Protocol, rig: Rig) -> list[str]:
    """The protocol's inputs that the rig file does not name, and that are keys of its screen."""
    aborts = [one.abort for one in rig.drivers.values() if isinstance(one, ScreenSettings)]
    taken = (*rig.inputs, *protocol.on_screen, *aborts)
    return [name for name in own_keys(protocol.inputs) if aborts and name not in taken]


def valves_used(protocol: Protocol, rig: Rig) -> list[str]:
    """The rig's valves that the protocol can open."""
    if not rig.valves:
        return []
    needs = needs_of(protocol)
    given = {command.output for command in needs.commands if type(command) is Give}
    return [valve for valve in rig.valves if valve in given.union(dict(needs.drawn))]


def frame_of(rig: Rig | None) -> int:
    """The frame that a rig's file promises."""
    return round(SECOND / rig.refresh_hz) if rig and rig.refresh_hz else DEFAULT_FRAME


def _every_form(protocol: Protocol) -> Iterator[tuple[PlannedState, str]]:
    for name, where in places(protocol.document).items():
        yield from ((form, where) for form in protocol.planner.forms(name))


def _commands(protocol: Protocol) -> list[tuple[Command, str]]:
    """Each different command, with the first state that may send it."""
    keys = protocol.file.states_and_spans
    found: dict[bytes, tuple[Command, str]] = {}
    for form, where in _every_form(protocol):
        plays = keys[form.name].play or any(one.play for one in actions_of(keys[form.name]))
        known = form.sound or any(move.sound for move in form.moves)
        unknown_sound = [Play(0, 0, ())] if plays and not known else []
        for command in (*form.commands(), *unknown_sound):
            found.setdefault(msgspec.json.encode(command), (command, where))
    for name, where in places(protocol.document).items():
        for hold in (Hold(0, output, 1.0) for output in held_by_task(protocol, name)):
            found.setdefault(msgspec.json.encode(hold), (hold, where))
    return list(found.values())


def _drawn(protocol: Protocol) -> Iterator[tuple[str, str]]:
    """Each output whose `give` or `pulse` has a size that the file does not list, with its kind."""
    return (
        (output, "train" if key == "pulse" else protocol.variables[blank.name].kind)
        for _, given in structs_in(protocol.file.states_and_spans)
        for key in ("pulse", "give")
        for outputs, size in given.get(key, {}).items()
        for blank in blanks(size)
        for output in possible(outputs)
        if not blank.listed
    )


def _marker_collisions(protocol: Protocol, rig: Rig) -> Iterator[str]:
    """States that are too short to keep their marker apart from the next on a trigger line."""
    frame = frame_of(rig)
    spacings = {
        name: getattr(driver, "spacing_ns", 0) + getattr(driver, "spacing_frames", 0) * frame
        for name, driver in rig.drivers.items()
    }
    line = max(spacings, key=spacings.__getitem__, default="")
    if not spacings.get(line):
        return
    every = list(_every_form(protocol))
    marked = {form.name for form, _ in every if form.markers}
    limit = f"{line} needs {spacings[line] / 1e6:g} ms between markers"
    for form, where in every:
        if len(form.markers) > 1 or any(len(move.markers) > 1 for move in form.moves):
            yield f"{where}: {form.name!r} sends two markers at once, and {limit}."
        then = form.then
        if form.markers and form.after is not None and then and (then.markers or then.to in marked):
            framed = form.scene is not None or form.after.kind == "frames"
            length = whole_frames(form.after, frame) * frame if framed else form.after * SECOND
            if length < spacings[line]:
                yield f"{where}: {form.name!r} lasts only {length / 1e6:.3g} ms, and {limit}."
