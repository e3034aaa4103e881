"""Water by hand: which of a protocol's outputs are valves, and a reward as it is typed."""

from trialrig.devices.events import Reward
from trialrig.formats.units import typed_size
from trialrig.runner.protocol.loader import Protocol
from trialrig.runner.protocol.syntax import actions_of
from trialrig.runner.protocol.templates import Blank, possible


def valves_of(protocol: Protocol) -> dict[str, str]:
    """Each output that the protocol gives water from, with a volume that it gives, or ""."""
    valves: dict[str, str] = {}
    for keys in (*protocol.file.states.values(), *protocol.file.spans.values()):
        for giver in (keys, *actions_of(keys)):
            for outputs, amount in giver.give.items():  # type: ignore[attr-defined]
                volumes = [one for one in possible(amount) if getattr(one, "kind", "") == "volume"]
                drawn = protocol.variables[amount.name].kind if type(amount) is Blank else ""
                for output in possible(outputs) if volumes or drawn == "volume" else ():
                    valves[output] = valves.get(output) or str(next(filter(None, volumes), ""))
    return valves


def typed_reward(valve: str, volume: str) -> Reward:
    """`volume` is such as `24 ul`, or a bare number of microlitres. Raises BadInput."""
    return Reward(0, valve, typed_size(volume, "volume"))
