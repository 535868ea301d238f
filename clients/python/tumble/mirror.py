"""The bodies in view, kept up from snapshots of either format."""
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import ProtocolError
from .packed import Decoder
from .schema import Entry
from .values import Id, Ids, State, read_columns
from .wheels import place_wheels

_UNKNOWN_VELOCITIES = [math.nan] * 6


class Mirror:
    """`number`, `tick` and `seq` are the newest snapshot's. `entries` has each body's shape, name and so on, by id.

    `complete` says that it holds all of its view. A large view comes in several snapshots.
    `data` is the match state, or None.
    """

    def __init__(self) -> None:
        self.number = self.tick = self.seq = 0
        self.complete = False
        self.data: Any = None
        self.entries: dict[int, Entry] = {}
        self._rows: dict[int, list[float]] = {}
        self._wheels: dict[int, list[int]] = {}
        self._named: dict[str, int] = {}
        self._decoder = Decoder()

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, body: Id) -> bool:
        return body in self._named or body in self.entries

    def state(self, bodies: Ids | None = None) -> State:
        """A copy of these bodies' states, or of all in order of id. Those that came packed have NaN velocities."""
        ids = sorted(self._rows) if bodies is None else [self._find(body) for body in bodies]
        rows = np.array([self._rows[body] for body in ids], np.float64).reshape(len(ids), 13)
        return State(self.tick, np.array(ids, np.int64), rows[:, :3], rows[:, 3:7], rows[:, 7:10], rows[:, 10:])

    def wheel_poses(self, body: Id) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The positions and rotations of a vehicle's wheels in the world, a row for each. The axle is the X axis."""
        found = self._find(body)
        rows = place_wheels(self._rows[found], self.entries[found].get("wheels", []), self._wheels.get(found, []))
        return rows[:, :3], rows[:, 3:]

    def clear(self) -> None:
        self.complete = False
        self.data = None
        self.entries.clear()
        self._rows.clear()
        self._wheels.clear()
        self._named.clear()
        self._decoder = Decoder()

    def apply(self, snapshot: Mapping[str, Any]) -> None:
        if snapshot.get("reset"):
            self.clear()
        self.data = snapshot.get("data", self.data)
        for body in (*snapshot.get("leave", ()), *snapshot.get("removed", ())):
            self._unname(body)
            self.entries.pop(body, None)
            self._rows.pop(body, None)
            self._wheels.pop(body, None)
        for entry in snapshot.get("enter", ()):
            self._unname(entry["id"])
            self.entries[entry["id"]] = entry
            if "name" in entry:
                self._named[entry["name"]] = entry["id"]
        self._take_poses(snapshot)
        self._wheels.update((row[0], row[1:]) for row in snapshot.get("wheels", ()))
        self.number, self.tick, self.seq = (int(snapshot[key]) for key in ("number", "tick", "seq"))
        self.complete = not snapshot.get("more")

    def _take_poses(self, snapshot: Mapping[str, Any]) -> None:
        poses = self._decoder.decode(snapshot["packed"]) if "packed" in snapshot else []
        rows = {body: pose + _UNKNOWN_VELOCITIES for body, pose in poses}
        if snapshot.get("ids"):
            rows.update(zip(snapshot["ids"], np.hstack(read_columns(snapshot)).tolist()))
        self._rows.update(rows)
        if not rows.keys() <= self.entries.keys() or len(self._rows) != len(self.entries):
            raise ProtocolError("a snapshot is damaged: its poses and its entries are of different bodies")

    def _find(self, body: Id) -> int:
        if body not in self:
            raise KeyError(f"body {body!r} is not in view")
        return self._named[body] if isinstance(body, str) else int(body)

    def _unname(self, body: int) -> None:
        # Another body in the same snapshot may have taken the name already.
        name = self.entries[body].get("name") if body in self.entries else None
        if name is not None and self._named.get(name) == body:
            del self._named[name]
