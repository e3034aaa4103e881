"""Draws each trial's side and sound, and scores the rat's answer."""

import math
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING, Any

from trialrig import BadInput, Runner, Task

if TYPE_CHECKING:
    from numpy.typing import NDArray

STEPS = 1e5  # of an amplitude from 0 to 1. Five digits keep the log short.
OTHER = {"left": "right", "right": "left"}
FRAME_COLUMNS = [f"frame_{n}" for n in range(1, 9)]
UNHEARD = dict.fromkeys(FRAME_COLUMNS)


def task(run: Runner) -> Task:
    answered = None  # when the trial before this one had its answer
    for planned in sequence(run):
        side = planned["side"]
        steps = (STEPS * draw_amplitudes(run, planned["evidence"])).round()
        result = yield run.trial(
            left_amplitudes=(STEPS - steps) / STEPS,
            right_amplitudes=steps / STEPS,
            valve=f"{side}_valve",
            on_left="reward" if side == "left" else "error",
            on_right="reward" if side == "right" else "error",
        )
        if "response" not in result:  # broken off, after a variant's early `give`
            run.record(**planned, outcome="invalid")
            answered = None
            continue
        stimulus, response = result["stimulus"], result["response"]
        choice, listened = response.input, stimulus.reaction_time
        row = planned | {
            "choice": choice,
            "outcome": "invalid" if choice is None else "correct" if choice == side else "error",
            "fixation_breaks": result.count("fixation") - 1,
            "reaction_time": listened,
            "movement_time": response.reaction_time,
            **heard(steps, (listened or 0) * run.params.modulation),
            "interval": None if answered is None else round(stimulus.onset - answered, 9),
        }
        if "timeout" in result.variables:  # where timeouts are drawn: the one that was served
            row["timeout"] = result["error"].duration if "error" in result else None
        run.record(**row)
        answered = response.end if choice else None


def sequence(run: Runner) -> Iterator[dict[str, Any]]:
    """Each trial's block, side and evidence. Nothing that the rat does changes them."""
    side = "left" if run.rng.random() < 0.5 else "right"
    first_kind = int(run.rng.integers(len(run.params.blocks)))
    for block in count(1):
        done = 0
        while done < max(1, run.params.block_length):
            kinds = list(run.params.blocks.items())
            block_type, p_repeat = kinds[(first_kind + block) % len(kinds)]
            if not 0 <= p_repeat <= 1:
                raise BadInput(f"the chance for {block_type!r} blocks must be from 0 to 1.")
            if run.rng.random() >= p_repeat:
                side = OTHER[side]
            strength = run.params.strengths[int(run.rng.random() * len(run.params.strengths))]
            yield {
                "block": block,
                "block_type": block_type,
                "p_repeat": p_repeat,
                "side": side,
                "strength": strength,
                "evidence": strength if side == "right" else 0 - strength,
            }
            done += 1


def draw_amplitudes(run: Runner, evidence: float) -> "NDArray[Any]":
    """The right tone's amplitude in each frame. A frame's evidence is right minus left: a beta
    distribution on [-1, 1], with `evidence` as its mean."""
    frames = round(run.params.sound_length * run.params.modulation)
    variance = run.params.frame_variance
    if abs(evidence) == 1 or variance == 0:
        return run.rng.uniform((1 + evidence) / 2, (1 + evidence) / 2, frames)
    size = (1 - evidence**2) / variance - 1
    if size <= 0:
        raise BadInput(f"frames within ±1 cannot have the mean {evidence} and variance {variance}.")
    return run.rng.beta(size * (1 + evidence) / 2, size * (1 - evidence) / 2, frames)


def heard(steps: "NDArray[Any]", frames: float) -> dict[str, Any]:
    """The evidence in each frame that had begun, if the rat listened for so many `frames`."""
    begun = steps[: max(math.ceil(round(frames, 9)), 0)].tolist()
    cells = {"frames_heard": len(begun), **UNHEARD}
    for column, right in zip(FRAME_COLUMNS, begun, strict=False):
        cells[column] = (2 * right - STEPS) / STEPS
    return cells
