"""The types of arguments, and bodies' states as arrays."""
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Id: TypeAlias = int | str | np.integer[Any]
Ids: TypeAlias = Sequence[Id] | NDArray[np.integer[Any]]
Numbers: TypeAlias = Sequence[float] | NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]

COLUMN_WIDTHS = {"position": 3, "rotation": 4, "velocity": 3, "angular_velocity": 3}


@dataclass(frozen=True, eq=False)
class State:
    """A row for each body. Rotations are quaternions: x, y, z, w."""

    tick: int
    ids: NDArray[np.int64]
    position: Floats
    rotation: Floats
    velocity: Floats
    angular_velocity: Floats


@dataclass(frozen=True, eq=False)
class ExactState(State):
    """The result of `body.get`."""

    asleep: NDArray[np.bool_]


def read_columns(message: Mapping[str, Any]) -> list[Floats]:
    count = len(message.get("ids", ()))
    return [np.array(message.get(key, ()), np.float64).reshape(count, width) for key, width in COLUMN_WIDTHS.items()]


def read_state(result: Mapping[str, Any]) -> ExactState:
    position, rotation, velocity, angular_velocity = read_columns(result)
    return ExactState(result["tick"], np.array(result["ids"], np.int64), position, rotation, velocity, angular_velocity,
                      np.array(result["asleep"], np.bool_))
