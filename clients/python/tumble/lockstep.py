"""Drives a paused world, for control and learning."""
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .client import Call, Client
from .schema import Event
from .values import ExactState, Floats, Ids, Numbers, read_state

Pushes: TypeAlias = Mapping[Any, Numbers] | Floats | list[list[float]]

_MAX_PUSH = 1e18


class Lockstep:
    """Pauses the world, and then acts on `bodies` (default: all) and reads them, in that order.

    `state` is the newest reading, and `events` are those of the last step.
    """

    def __init__(self, client: Client, bodies: Ids | None = None, *, world: str | None = None) -> None:
        self._client, self._world = client, world
        _, saved, read = client.batch(
            [("world.set", {"paused": True}), ("world.save", {}), ("body.get", {"bodies": bodies})], world=world)
        self._start = saved["state"]
        self._ids: list[int] = read["ids"]
        self._rows: dict[Any, int] = {body: row for row, body in enumerate(self._ids)}
        if bodies is not None:
            self._rows.update({body: row for row, body in enumerate(bodies)})
        self.state = read_state(read)
        self.events: list[Event] = []

    def step(self, forces: Pushes | None = None, torques: Pushes | None = None, *, ticks: int = 1,
             calls: Iterable[Call] = ()) -> ExactState:
        """Makes `calls`, holds the forces and torques for `ticks` steps, and reads back, in one round trip.

        Forces and torques are in world axes: either a row for each body, or vectors by id or name.
        """
        if ticks < 1 or ticks != int(ticks):
            raise ValueError(f"ticks: got {ticks}; want a whole number from 1")
        force, torque = self._table("forces", forces), self._table("torques", torques)
        pushes = [("body.force", {"body": self._ids[row], "force": force[row], "torque": torque[row], "ticks": ticks})
                  for row in np.flatnonzero(force.any(axis=1) | torque.any(axis=1))]
        return self._exchange([*calls, *pushes, ("world.step", {"ticks": ticks})])

    def reset(self, *, calls: Iterable[Call] = ()) -> ExactState:
        """Puts the world back as this object found it, makes `calls`, and reads back, in one round trip."""
        return self._exchange([("world.reset", {"state": self._start}), *calls])

    def _exchange(self, calls: list[Call]) -> ExactState:
        *_, last, read = self._client.batch([*calls, ("body.get", {"bodies": self._ids})], world=self._world)
        self.events, self.state = last.get("events", []), read_state(read)
        return self.state

    def _table(self, what: str, pushes: Pushes | None) -> Floats:
        """Checks here what the server would refuse, since a batch would go on to step without that push."""
        table = np.zeros((len(self._ids), 3))
        if isinstance(pushes, Mapping):
            for body, vector in pushes.items():
                if body not in self._rows:
                    raise KeyError(f"{what}: {body!r} is not among this Lockstep's bodies")
                table[self._rows[body]] += _checked(f"{what}[{body!r}]", vector, (3,))
        elif pushes is not None:
            table = _checked(what, pushes, table.shape)
        return table


def _checked(what: str, values: object, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(values, np.float64)
    if array.shape != shape:
        raise ValueError(f"{what}: got the shape {array.shape}; want {shape}")
    if not (np.abs(array) <= _MAX_PUSH).all():
        raise ValueError(f"{what}: want finite numbers of at most {_MAX_PUSH:g}")
    return array
