"""The mistakes that show only in a protocol as a whole: names, dead ends and endless loops."""

import re
from collections import Counter
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from trialrig.devices.questions import adjusted_by
from trialrig.devices.scenes import Slider, asked_in
from trialrig.devices.screen.settings import ANY_KEY, KEYS
from trialrig.devices.sounds import leaves_end_unsaid
from trialrig.errors import BadInput, unknown
from trialrig.formats.schema import Reader, Use
from trialrig.formats.units import SECOND
from trialrig.formats.yaml_file import Node
from trialrig.runner.protocol.plan import PlannedState
from trialrig.runner.protocol.planner import Planner
from trialrig.runner.protocol.signal_checks import check_signals
from trialrig.runner.protocol.sources import file_of
from trialrig.runner.protocol.syntax import CHANGE, CLOCK, END, MAX_STATES, ProtocolFile, StateKeys
from trialrig.runner.protocol.templates import Blank, TemplateReader, blanks


def places(document: Node) -> dict[str, str]:
    """The `file:line` of each state and span."""
    nodes = document.get("states").entries | document.get("spans").entries
    return {name: node.where for name, node in nodes.items()}


def check_document(
    document: Node,
    file: ProtocolFile,
    reader: TemplateReader,
    inherited: frozenset[Path],
    logged: bool,
) -> Planner:
    """Raise BadInput with these mistakes and the reader's own, or give the protocol's planner."""
    keys = file.states_and_spans
    if not file.states or len(keys) > MAX_STATES:
        reader.note(
            document.where, f"a protocol must have from 1 to {MAX_STATES:,} states and spans."
        )
        reader.finish()
    where = places(document)
    _check_names(document, file, reader)
    check_signals(document, file, reader.variables, reader)
    for what, names in () if logged else (("input", file.inputs), ("output", file.outputs)):
        if names is None:
            kinds = (what, "question", "click") if what == "input" else (what,)
            uses = [use for use in reader.uses if use.what in kinds]
            if what == "input":  # twice, so that a threshold is never taken for the mistake
                uses += [Use("threshold", name, "") for name in file.thresholds] * 2
            _check_lookalikes(uses, reader)
    for name, span in file.spans.items():
        if name in file.states:
            reader.note(where[name], f"{name!r} is both a state and a span. Rename one.")
        if any(blanks(span.states)) or (not span.states and any(blanks(span))):
            reader.note(
                where[name],
                "a span cannot use variables in its `states`, or if it covers the whole session. "
                "Use a parameter or a fixed value.",
            )
    for name in keys:
        if name == END or isinstance(name, Blank):
            reader.note(
                document.where if name != END else where[END],
                "a state cannot have this name. Choose another name.",
            )
    # A key that could not be read may have been the way in or out, so paths are checked last.
    reader.finish()
    planner = Planner(file)
    forms = {}
    for name in keys:
        try:
            forms[name] = planner.forms(name)
        except ValueError as error:
            reader.note(where[name], error)
    reader.finish()
    for name, own_forms in forms.items():
        endless = name in planner.session_spans and not logged
        if endless and any(leaves_end_unsaid(part) for form in own_forms for part in form.sound):
            reader.note(
                where[name],
                f"{name!r} covers the whole session, but its sound would soon end. Add "
                "`loop: true`. To play it once, give it a `duration`, or `loop: false` for a file.",
            )
        for mistake in sorted(_own_mistakes(keys[name], own_forms, forms)):
            reader.note(where[name], f"{name!r} {mistake}")
        if not logged and (mistake := _never_presented(keys[name], own_forms)):
            reader.note(where[name], f"{name!r} {mistake}")
    _check_paths(file, forms, where, reader, inherited)
    _check_answers_are_shown(planner, forms, where, reader)
    reader.finish()
    return planner


def _check_names(document: Node, file: ProtocolFile, reader: Reader) -> None:
    def declared(key: str) -> list[str]:
        return list(document.get(key).entries)

    known = {what: declared(f"{what}s") for what in ("state", "marker", "scene", "sound")}
    known["state"].append(END)
    known["signal"] = [*declared("signals"), CLOCK]
    known["signal to follow"] = declared("signals")
    known["parameter"] = declared("params")
    for what, names in (("input", file.inputs), ("output", file.outputs)):
        if names is not None:
            known[what] = list(names)
    if "input" in known:
        known["input"] += [*_used(reader, "question", "click", "report"), ANY_KEY]
        known["input"] += [*declared("thresholds"), *declared("signals")]
    known["slider or entry"] = _used(reader, "question", "report")
    known["marker"] += map(str, file.markers.values())
    sets = {what: set(names) for what, names in known.items()}
    for use in reader.uses:
        if use.what in known and use.name not in sets[use.what] and len(reader.mistakes) < 100:
            reader.note(use.where, unknown(use.what, use.name, known[use.what]))
    if file.conditions == ():
        reader.note(document.entries["conditions"].where, "`conditions` needs a table.")
    if END in file.starts:
        reader.note(document.get("entries").where, "a task cannot start at `end`. Remove it here.")
    names_of: dict[int, str] = {}
    for name, code in file.markers.items():
        if names_of.setdefault(code, name) != name:
            where = document.entries["markers"].entries[name].where
            reader.note(
                where,
                f"the code {code} belongs to {names_of[code]!r} already. Choose another code.",
            )
    for name, node in file.params.items():
        if node.value is None:
            reader.note(node.where, f"{name!r} has no value. Inside {{ }}, write 0.5 and not 0,5.")


def _used(reader: Reader, *kinds: str) -> list[str]:
    return [use.name for use in reader.uses if use.what in kinds]


def _check_answers_are_shown(
    planner: Planner, forms: dict[str, list[PlannedState]], where: dict[str, str], reader: Reader
) -> None:
    """A state that waits for a slider, an entry or a click must have it on the screen."""

    def known(name: str) -> bool:
        """False if only the run will know all its shapes."""
        return all(blank.listed for blank in planner.blanks[name])

    names = set(_used(reader, "question", "click"))
    for name, own_forms in forms.items() if names else ():
        for scene in [form.scene for form in own_forms if form.scene]:
            try:
                for place, shape in enumerate(scene):
                    if isinstance(shape, Slider) and shape.adjusts and known(name):
                        adjusted_by(scene, place)
            except BadInput as error:
                reader.note(where[name], error)
        within = [state for state, own in forms.items() if name in own[0].spans]
        together = [name, *own_forms[0].spans, *within]
        if not all(map(known, together)):
            continue
        scenes = [form.scene or () for one in together for form in forms[one]]
        shown = {n for scene in scenes for n in (*asked_in(scene), *(s.click for s in scene))}
        for missing in {edge.input for form in own_forms for edge in form.when} & names - shown:
            reader.note(
                where[name],
                f"{name!r} waits for {missing!r}, but does not show it. Add it to `show`.",
            )


def _check_lookalikes(uses: list[Use], reader: Reader) -> None:
    """With no list to go by, a name that is used once and is nearly another one is a typo."""
    counts = Counter(use.name for use in uses)
    for use in uses if len(counts) <= 100 else []:
        letters = re.sub(r"\d|(?<=_).$", "", use.name)
        others = [name for name in counts if re.sub(r"\d|(?<=_).$", "", name) != letters]
        near = get_close_matches(use.name, others, n=1, cutoff=0.8)
        if use.what in ("question", "click") or use.name in (*KEYS, ANY_KEY):
            continue
        if counts[use.name] == 1 and near and abs(len(near[0]) - len(use.name)) <= 1:
            reader.note(
                use.where,
                f"the {use.what} {use.name!r} is used only here. Did you mean {near[0]!r}? "
                f"If both are meant, list the {use.what}s under `{use.what}s`.",
            )


def _own_mistakes(
    keys: StateKeys, own_forms: list[PlannedState], forms: dict[str, list[PlannedState]]
) -> set[str]:
    mistakes = set()
    if keys.after is not None and keys.until is not None:
        mistakes.add("has both `after` and `until`. Keep one of them.")
    elif (keys.after is None and keys.until is None) != (keys.then is None):
        mistakes.add(f"needs `{'after' if keys.until is None else 'until'}` and `then` together.")
    last = None
    for form in own_forms:
        tested = form.when, form.already, form.then, form.trains, form.holds
        if tested == last:  # of a table's thousands of forms, most differ only in what they show
            continue
        last = tested
        if any(edge.direction == CHANGE for edge in form.already):
            mistakes.add(
                "uses `already` with `change`. `already` tests a level, and `change` is not a "
                "level."
            )
        if any(move.once and move.to for move in form.moves):
            mistakes.add(
                "has `once` with `to`. Use `once` only for an action that stays in the state."
            )
        if any(move.count > 1 for move in form.moves if move not in form.when.values()):
            mistakes.add("has `count` outside `when`, where there are no edges to count.")
        if any(part.loop for move in form.moves for part in move.sound):
            mistakes.add("has an action whose sound loops, and would never end. Play it in a span.")
        if any(not count for move in form.moves for _, _, count, _ in move.trains.values()):
            mistakes.add("has an action whose `pulse` would never end. Give it a `count`.")
        around = [form, *(forms[span][0] for span in form.spans)]
        pulsed = Counter(output for owner in around for output in owner.trains)
        pulsed.update(
            {output for owner in around for move in owner.moves for output in move.trains}
        )
        for output, times in pulsed.items():
            if times > 1 or any(output in owner.holds for owner in around):
                mistakes.add(
                    f"drives {output!r} in two ways at once. Check the state and its spans."
                )
    return mistakes


def _never_presented(keys: StateKeys, own_forms: list[PlannedState]) -> str:
    """A sound or a train that its state would always stop before it has begun."""
    if not all(blank.listed for blank in blanks(keys.after)):
        return ""
    lengths = [form.after for form in own_forms if form.then and form.then.to]
    # A scene of 0 ms is skipped whole, and `until` has no length of its own.
    if len(lengths) < len(own_forms) or any(
        form.skipped or form.after is None for form in own_forms
    ):
        return ""
    longest = max(length or 0 for length in lengths)
    if any(length and length.kind == "frames" for length in lengths):
        return ""
    sounds = [part.delay for form in own_forms for part in form.sound]
    trains = [train[3] / SECOND for form in own_forms for train in form.trains.values()]
    for what, key, delays in ("sound", "play", sounds), ("train", "pulse", trains):
        unknown_delay = any(not blank.listed for blank in blanks(getattr(keys, key)))
        if (unknown_delay and not longest) or (
            not unknown_delay and min(delays, default=-1) >= longest
        ):
            return (
                f"lasts {longest:g} s, and a state's {what} stops with it, so nothing of it would "
                f"be presented. Make `after` longer, or put `{key}` on the action that leads here."
            )
    return ""


def _check_paths(
    file: ProtocolFile,
    forms: dict[str, list[PlannedState]],
    where: dict[str, str],
    reader: Reader,
    inherited: frozenset[Path],
) -> None:
    own = {
        name: {to for form in own_forms for to in form.targets} for name, own_forms in forms.items()
    }
    leads = {n: own[n].union(*(own[span] for span in forms[n][0].spans)) for n in file.states}
    comes: dict[str, set[str]] = {}
    for name, targets in leads.items():
        for target in targets:
            comes.setdefault(target, set()).add(name)
    reached = _closure(set(file.starts), leads)
    ending = _closure({END}, comes)
    dead_ends = [name for name in file.states if name in reached and not leads[name] - {name}]
    for name in file.states:
        if name not in reached:
            if file_of(where[name]) not in inherited:
                reader.note(
                    where[name],
                    f"{name!r} cannot be reached. Add a transition to it from another state, list "
                    "it under `entries`, or remove it.",
                )
        elif name in dead_ends:
            reader.note(
                where[name],
                f"{name!r} cannot be left. Give it `when`, or `after` and "
                "`then`, to another state or to `end`.",
            )
        elif name not in ending and not dead_ends:
            reader.note(
                where[name],
                f"{name!r} never leads to `end`, so no trial could finish. Add a transition.",
            )
    instant = {
        name: {form.then.to for form in forms[name] if form.then and form.then.to}
        for name in file.states
        if all(form.after == 0.0 for form in forms[name])
    }
    try:
        TopologicalSorter({name: to for name, to in instant.items() if len(to) == 1}).prepare()
    except CycleError as error:
        loop = error.args[1][::-1]
        reader.note(
            where[loop[0]],
            f"{' -> '.join(loop)} is a loop that takes no time. Make one of these states longer.",
        )


def _closure(start: set[str], links: dict[str, set[str]]) -> set[str]:
    found, waiting = set(start), list(start)
    while waiting:
        fresh = links.get(waiting.pop(), set()) - found
        found |= fresh
        waiting += fresh
    return found
