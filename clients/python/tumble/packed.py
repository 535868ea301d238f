"""Decodes the packed snapshot format, which docs/snapshots.md specifies."""
import math
import struct
from dataclasses import dataclass

from .errors import ProtocolError

Pose = tuple[int, list[float]]  # an id; then x, y, z, qx, qy, qz, qw


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise ProtocolError(f"a packed snapshot is damaged: {fault}")


def _unfold(folded: int) -> int:
    return folded >> 1 ^ -(folded & 1)


def _largest(parts: list[int]) -> int:
    return max(max(parts), -min(parts))


class _Bits:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0
        self.end = 8 * len(data)

    def _peek(self) -> int:
        """At least 57 bits, which are zero past the end."""
        start = self.at >> 3
        return int.from_bytes(self.data[start:start + 8], "little") >> (self.at & 7)

    def _skip(self, count: int) -> None:
        self.at += count
        _require(self.at <= self.end, "it ends early")

    def take(self, count: int) -> int:
        value = self._peek() & (1 << count) - 1
        self._skip(count)
        return value

    def zeros(self) -> int:
        ahead = self._peek()
        length = (ahead & -ahead).bit_length()
        _require(1 <= length <= 34, "a code has no end")
        self.at += length
        return length - 1

    def varint(self) -> int:
        value = 0
        for shift in range(0, 56, 7):
            byte = self.take(8)
            value |= (byte & 127) << shift
            if byte < 128:
                break
        _require(byte < 128, "a number is too long")
        return value

    def natural(self) -> int:
        width = self.zeros()
        return (1 << width) - 1 + self.take(width)

    def vector(self, count: int) -> list[int]:
        width = self.take(6)
        _require(width <= 47, "a vector is too wide")
        return [_unfold(self.take(width)) for _ in range(count)]

    def errors(self, level: int) -> tuple[list[int], int]:
        """Three errors of a prediction, and the level for the next three."""
        width, folded = (level // 12).bit_length(), []
        for _ in range(3):
            high = self.zeros()
            extra = max(high - 4, 0)
            folded.append(((3 + (1 << extra) if extra else high) << width) + self.take(width + extra))
        _require(max(folded) < 1 << 24, "an error is too large")
        return [_unfold(each) for each in folded], level // 2 + sum(folded)


@dataclass(slots=True)
class _Track:
    id: int
    position: list[int]
    rotation: list[int]
    motion: list[int]
    spin: list[int]
    span: int
    position_level: int
    rotation_level: int
    clock: int = 0


class Decoder:
    """Follows one stream of bins, from a snapshot that has `reset`."""

    def __init__(self) -> None:
        self._tracks: dict[int, _Track] = {}
        self._clock = self._horizon = self._rotation_bits = 0
        self._unit_squared = 0  # a unit quaternion's squared length, in steps
        self._position_step = 0.0

    def decode(self, data: bytes) -> list[Pose]:
        bits, poses = _Bits(data), []
        keys, deltas, clock, horizon = (bits.varint() for _ in range(4))
        _require(self._clock < clock < 1 << 53 and 1 <= horizon <= 1 << 20, "its clock is wrong")
        self._clock, self._horizon = clock, horizon
        if keys:
            self._read_precision(bits)
        slot, previous_id, origin = -1, 0, [0, 0, 0]
        for _ in range(keys):
            slot += 1 + bits.natural()
            _require(slot < 1 << 31, "a slot is out of range")
            track, pose = self._read_key(bits, previous_id, origin)
            self._tracks[slot], previous_id, origin = track, track.id, track.position
            poses.append(pose)
        bits.take(-bits.at % 8)
        slot = -1
        for _ in range(deltas):
            slot += 1 + bits.natural()
            _require(slot in self._tracks and self._tracks[slot].clock < clock, "a delta has no key before it")
            poses.append(self._read_delta(bits, self._tracks[slot]))
        _require(bits.end - bits.at < 8, "bytes follow its last record")
        return poses

    def _read_precision(self, bits: _Bits) -> None:
        rotation_bits, step = struct.unpack("<Bd", bytes(bits.take(8) for _ in range(9)))
        _require(4 <= rotation_bits <= 16 and 1e-6 <= step <= 1e3, "its precision is out of range")
        if (rotation_bits, step) != (self._rotation_bits, self._position_step):
            self._tracks.clear()
        self._rotation_bits, self._position_step = rotation_bits, step
        self._unit_squared = 2 * ((1 << rotation_bits - 1) - 1) ** 2

    def _read_key(self, bits: _Bits, previous_id: int, origin: list[int]) -> tuple[_Track, Pose]:
        body = previous_id + 1 + _unfold(bits.natural())
        position = [start + offset for start, offset in zip(origin, bits.vector(3))]
        dropped, is_negative, kept = bits.take(2), bool(bits.take(1)), bits.vector(3)
        track = _Track(body, position, rotation=[], motion=bits.vector(3), spin=bits.vector(4),
                       span=self._horizon - bits.natural(),
                       position_level=bits.natural(), rotation_level=bits.natural())
        _require(1 <= body < 1 << 32 and track.span >= 1 and max(track.position_level, track.rotation_level) < 1 << 27
                 and _largest(track.spin) <= 2 << self._rotation_bits, "a key is out of range")
        return track, self._finish(track, dropped, is_negative, kept)

    def _read_delta(self, bits: _Bits, track: _Track) -> Pose:
        moved, track.position_level = bits.errors(track.position_level)
        turned, track.rotation_level = bits.errors(track.rotation_level)
        gap, span, before = self._clock - track.clock, track.span, track.rotation
        reach = 2 * gap if gap <= self._horizon else 0
        bend = 65536 * sum(part * part for part in track.spin) // self._unit_squared
        guess = [part + ((spin - (bend * part + 32768 >> 16)) * reach + span) // (2 * span)
                 for part, spin in zip(before, track.spin)]
        dropped = guess.index(max(guess, key=abs))
        is_negative = guess.pop(dropped) < 0
        track.motion = [(motion * reach + span) // (2 * span) + error for motion, error in zip(track.motion, moved)]
        track.position = [start + motion for start, motion in zip(track.position, track.motion)]
        track.span = min(gap, self._horizon)
        pose = self._finish(track, dropped, is_negative, [part + error for part, error in zip(guess, turned)])
        track.spin = [new - old for new, old in zip(track.rotation, before)]
        return pose

    def _finish(self, track: _Track, dropped: int, is_negative: bool, kept: list[int]) -> Pose:
        """Restores the dropped component: rounded for the next prediction, and unrounded for the pose."""
        rest = self._unit_squared - sum(part * part for part in kept)
        _require(rest >= 0 and _largest(track.position) <= 1 << 44 and _largest(track.motion) <= 1 << 30,
                 "a pose is out of range")
        size, sign, unit = math.sqrt(rest), -1 if is_negative else 1, math.sqrt(self._unit_squared)
        rotation = [part / unit for part in kept]
        rotation.insert(dropped, sign * size / unit)
        kept.insert(dropped, sign * int(size + 0.5))
        track.rotation, track.clock = kept, self._clock
        return track.id, [steps * self._position_step for steps in track.position] + rotation
