"""Many paused copies of a world, stepped in one round trip."""
import contextlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .client import Client
from .errors import Disconnected, TumbleError
from .values import COLUMN_WIDTHS, Floats, Ids

_JOINT_COLUMNS = ("value", "speed", "effort")
_BODY_COLUMNS = {**COLUMN_WIDTHS, "contact_force": 3}


@dataclass(frozen=True, eq=False)
class EnsembleState:
    """A row for each copy. The joints' arrays are (copies, joints), and the bodies' are (copies, bodies, 3 or 4)."""

    tick: NDArray[np.int64]
    value: Floats
    speed: Floats
    effort: Floats
    position: Floats
    rotation: Floats
    velocity: Floats
    angular_velocity: Floats
    contact_force: Floats


class Ensemble:
    """`count` copies of `world` as it is now; None is the client's own world. They go with the connection.

    `joints` are those to drive and read, by default all that have a coordinate. `bodies` are those to push and read,
    by default none. `state` is the newest reading.
    """

    def __init__(self, client: Client, world: str | None, count: int, joints: Ids | None = None,
                 bodies: Ids | None = None) -> None:
        # On a cluster the copies are made on the world's node, and stay there.
        self._owner = client
        self._client = client._other_client("ensemble.create", {"world": world}) or client
        made = self._client.call("ensemble.create", world=world, count=count, joints=joints, bodies=bodies)
        self._connection = self._client._follower.connection
        self._id: int | None = made["ensemble"]
        self.count = int(count)
        self.joints: list[int] = made["joints"]
        self.bodies: list[int] = made["bodies"]
        self.state = self._read(self._call(ticks=0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self.count

    def close(self) -> None:
        """Frees the copies."""
        with contextlib.suppress(TumbleError):
            if self._id is not None and self._is_connected():
                self._client.call("ensemble.destroy", ensemble=self._id)
        self._id = None

    def step(self, effort: ArrayLike | None = None, *, speed: ArrayLike | None = None, target: ArrayLike | None = None,
             force: ArrayLike | None = None, torque: ArrayLike | None = None, ticks: int = 1,
             reset: ArrayLike | None = None) -> EnsembleState:
        """Resets the copies in `reset`, and then drives and steps them all.

        `effort`, `speed` and `target` are as for `joint.drive`, and have the shape (copies, joints). `force` and
        `torque` are in world axes, and have the shape (copies, bodies, 3). Any of them may be one row for all.
        """
        per_joint, per_body = (self.count, len(self.joints)), (self.count, len(self.bodies), 3)
        return self._exchange(
            effort=_packed("effort", effort, per_joint), speed=_packed("speed", speed, per_joint),
            target=_packed("target", target, per_joint), force=_packed("force", force, per_body),
            torque=_packed("torque", torque, per_body), ticks=ticks,
            reset=None if reset is None else self._indices("reset", reset).tobytes())

    def reset(self, mask: ArrayLike | None = None, *, value: ArrayLike | None = None,
              speed: ArrayLike | None = None) -> EnsembleState:
        """Puts some copies, or all, back as they were made. `mask` is a bool for each copy, or a list of indices.

        `value` and `speed` then place their joints, as `joint.place` does. They have a row for each of those copies.
        """
        chosen = self._indices("mask", np.arange(self.count) if mask is None else mask)
        shape = (len(chosen), len(self.joints))
        return self._exchange(reset=chosen.tobytes(), reset_value=_packed("value", value, shape),
                              reset_speed=_packed("speed", speed, shape), ticks=0)

    def copy(self, source: ArrayLike, targets: ArrayLike | None = None) -> EnsembleState:
        """Makes `targets`, or all, what the copy `source` is now. `source` may also be one index for each target."""
        chosen = self._indices("targets", np.arange(self.count) if targets is None else targets)
        return self._exchange(copy_from=self._indices("source", source).tobytes(), copy_to=chosen.tobytes(), ticks=0)

    def hashes(self) -> list[str]:
        """Each copy's, as `world.info` gives a world's."""
        return list(self._call(ticks=0, hash=True)["hash"])

    def _is_connected(self) -> bool:
        return self._client._follower.connection is self._connection

    def _call(self, **params: Any) -> dict[str, Any]:
        if self._id is None:
            raise ValueError("the ensemble is closed")
        if not self._is_connected():
            raise Disconnected("the ensemble has gone with its connection")
        self._client.timeout = self._owner.timeout
        return self._client.call("ensemble.step", ensemble=self._id, **params)

    def _exchange(self, **params: Any) -> EnsembleState:
        self.state = self._read(self._call(**params))
        return self.state

    def _read(self, result: dict[str, Any]) -> EnsembleState:
        def column(key: str, *shape: int) -> Floats:
            return np.ndarray((self.count, *shape), "<f8", bytearray(result[key]))

        return EnsembleState(column("tick").astype(np.int64),
                             *(column(key, len(self.joints)) for key in _JOINT_COLUMNS),
                             *(column(key, len(self.bodies), width) for key, width in _BODY_COLUMNS.items()))

    def _indices(self, what: str, copies: ArrayLike) -> NDArray[np.uint32]:
        array = np.atleast_1d(np.asarray(copies))
        if array.dtype == np.bool_ and array.shape == (self.count,):
            array = np.flatnonzero(array)
        if array.ndim != 1 or (array.size and (array.dtype.kind not in "iu" or array.min() < 0
                                               or array.max() >= self.count)):
            raise ValueError(f"{what}: want {self.count} bools, or indices from 0 to {self.count - 1}")
        return np.asarray(array, "<u4")


def _packed(what: str, values: ArrayLike | None, shape: tuple[int, ...]) -> bytes | None:
    if values is None:
        return None
    array = np.asarray(values, "<f4")
    if array.shape == shape[1:]:
        array = np.broadcast_to(array, shape)
    elif array.shape != shape and not (array.shape == shape[:1] and shape[1:] == (1,)):
        raise ValueError(f"{what}: got the shape {array.shape}; want {shape}")
    return array.tobytes()
