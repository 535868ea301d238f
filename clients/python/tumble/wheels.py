"""Where a vehicle's wheels are, from its entry and its row of a snapshot's `wheels`."""
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The units of that row: see docs/snapshots.md.
_COMPRESSION_STEPS = 126
_RAD_PER_ANGLE_STEP = 0.001
_RAD_PER_ROLL_STEP = 2 * math.pi / 256


def _multiply(a: Sequence[float], b: Sequence[float]) -> list[float]:
    """Rotates by `b`, then by `a`."""
    (ax, ay, az, aw), (bx, by, bz, bw) = a, b
    return [aw * bx + ax * bw + ay * bz - az * by, aw * by + ay * bw + az * bx - ax * bz,
            aw * bz + az * bw + ax * by - ay * bx, aw * bw - ax * bx - ay * by - az * bz]


def place_wheels(chassis: Sequence[float], outlines: Sequence[Mapping[str, Any]],
                 numbers: Sequence[int]) -> NDArray[np.float64]:
    """A row for each wheel, which like `chassis` is a position and then a rotation."""
    rotation = chassis[3:7]
    inverse = [-rotation[0], -rotation[1], -rotation[2], rotation[3]]
    rows = []
    for outline, compression, angle, roll in zip(outlines, numbers[0::3], numbers[1::3], numbers[2::3]):
        x, y, z = outline["position"]
        y += outline["travel"] * (compression / _COMPRESSION_STEPS - 0.5)
        offset = _multiply(_multiply(rotation, [x, y, z, 0]), inverse)
        half_angle, half_roll = angle * _RAD_PER_ANGLE_STEP / 2, roll * _RAD_PER_ROLL_STEP / 2
        steered = _multiply(rotation, [0, math.sin(half_angle), 0, math.cos(half_angle)])
        rolled = _multiply(steered, [-math.sin(half_roll), 0, 0, math.cos(half_roll)])
        rows.append([chassis[i] + offset[i] for i in range(3)] + rolled)
    return np.array(rows, np.float64).reshape(len(rows), 7)
