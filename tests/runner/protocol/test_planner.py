"""The planner remembers what it has made, and each step must still get its own values."""

import random

import pytest

from trialrig.errors import BadInput
from trialrig.runner.protocol import planner
from trialrig.runner.protocol.loader import load_protocol

PROTOCOL = """
    task: task.py
    variables:
      target: [short, long]
      light: [red, green]
      wait: time
      water: volume
      pitch: frequency
    sounds: {beep: {tone: $pitch, duration: 10 ms}}
    states:
      ask: {hold: $light, when: {key.press: {to: $target, give: {valve: $water}}}}
      short: {play: beep, after: 10 ms, then: end}
      long: {hold: $light, after: $wait, then: end}
"""


@pytest.fixture
def plan(write):
    write("task.py", "def task(run):\n    yield run.trial()\n")
    protocol = load_protocol(write("protocol.yaml", PROTOCOL))
    return lambda **values: protocol.planner.plan("ask", protocol.checked(values))


@pytest.mark.parametrize("remembered", [1, 2000])
def test_each_step_has_its_own_values_whatever_came_before(plan, monkeypatch, remembered):
    monkeypatch.setattr(planner, "REMEMBERED", remembered)
    rng, steps = random.Random(0), []
    for size in range(1, 60):
        target, light = rng.choice(["short", "long"]), rng.choice(["red", "green"])
        made = plan(target=target, light=light, wait=size, water=size, pitch=100 * size)
        steps.append((made, target, light, size))
    for made, target, light, size in steps:
        assert list(made) == ["ask", target]
        (move,) = made["ask"].moves
        assert (made["ask"].holds, move.to) == ({light: 1}, target)
        assert move.doses == (("valve", size, 0, 0),)
        if target == "short":
            assert [part.tone for part in made["short"].sound] == [100 * size]
        else:
            assert (made["long"].holds, made["long"].after) == ({light: 1}, size)


def test_a_variable_that_is_missing_is_not_taken_from_an_earlier_step(plan):
    plan(target="long", light="red", water=1, wait=1)
    with pytest.raises(BadInput, match="'long' needs the variable 'wait'"):
        plan(target="long", light="red", water=1)
