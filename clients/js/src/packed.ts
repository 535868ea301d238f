// The decoder of packed snapshots, as docs/snapshots.md specifies it. Positions and the clock pass 32 bits, so the
// arithmetic is in float64, where every intermediate value is an exact integer.
import { TumbleError } from "./errors.js";

const POWERS = Array.from({ length: 64 }, (_, n) => 2 ** n);
const LEAST_KEY_BITS = 32;
const LEAST_DELTA_BITS = 7;

function check(condition: unknown, fault: string): asserts condition {
  if (!condition) throw new TumbleError("protocol", `a packed snapshot is damaged: ${fault}`);
}

const unfold = (z: number): number => (z % 2 ? -(z + 1) / 2 : z / 2);

function within(values: number[], limit: number): boolean {
  for (const value of values) if (Math.abs(value) > limit) return false;
  return true;
}

class BitReader {
  #at = 0;

  constructor(readonly data: Uint8Array) {}

  get bitsLeft(): number {
    return 8 * this.data.length - this.#at;
  }

  bits(count: number): number {
    check(count <= this.bitsLeft, "it ends too soon");
    let value = 0;
    for (let done = 0; done < count; ) {
      const offset = this.#at & 7;
      const taken = Math.min(8 - offset, count - done);
      value += ((this.data[this.#at >>> 3] >> offset) & ((1 << taken) - 1)) * POWERS[done];
      done += taken;
      this.#at += taken;
    }
    return value;
  }

  zeros(): number {
    let count = 0;
    while (!this.bits(1)) check(++count <= 33, "a code is too long");
    return count;
  }

  varint(): number {
    for (let shift = 0, value = 0; ; shift += 7) {
      check(shift < 56, "a varint is too long");
      const byte = this.bits(8);
      value += (byte & 127) * POWERS[shift];
      if (byte < 128) return value;
    }
  }

  natural(): number {
    const n = this.zeros();
    return POWERS[n] - 1 + this.bits(n);
  }

  vector(count: number): number[] {
    const width = this.bits(6);
    check(width <= 47, "a vector is too wide");
    return Array.from({ length: count }, () => unfold(this.bits(width)));
  }

  folded(level: number): number {
    const k = 32 - Math.clz32(level / 12);
    const n = this.zeros();
    const z = n <= 4 ? n * POWERS[k] + this.bits(k) : (3 + POWERS[n - 4]) * POWERS[k] + this.bits(k + n - 4);
    check(z < POWERS[24], "an error is too large");
    return z;
  }

  float64(): number {
    const bytes = Uint8Array.from({ length: 8 }, () => this.bits(8));
    return new DataView(bytes.buffer).getFloat64(0, true);
  }

  align(): void {
    this.bits(this.bitsLeft % 8);
  }
}

interface Track {
  id: number;
  position: number[];
  rotation: number[];
  motion: number[];
  spin: number[];
  clock: number;
  span: number;
  positionLevel: number;
  rotationLevel: number;
}

/** Takes each decoded pose. The arrays are reused for the next. */
export type PoseSink = (id: number, position: readonly number[], rotation: readonly number[]) => void;

/** Make a new one for each snapshot that has `reset`. After it throws, it is of no more use. */
export class PackedDecoder {
  readonly #tracks = new Map<number, Track>();
  #clock = 0;
  #horizon = 0;
  #rotationBits = 0;
  #positionStep = 0;
  /** A unit quaternion's squared length, in steps. */
  #unit2 = 0;
  readonly #position = [0, 0, 0];
  readonly #rotation = [0, 0, 0, 0];

  decode(bin: Uint8Array, sink: PoseSink): void {
    const reader = new BitReader(bin);
    const keys = reader.varint();
    const deltas = reader.varint();
    this.#readTimes(reader);
    check(keys * LEAST_KEY_BITS + deltas * LEAST_DELTA_BITS <= reader.bitsLeft, "it claims too many records");
    if (keys) this.#readPrecision(reader);

    let previous: Track | undefined;
    for (let i = 0, slot = -1; i < keys; i++) {
      slot += 1 + reader.natural();
      check(slot < POWERS[31], "a slot is out of range");
      previous = this.#readKey(reader, previous);
      this.#tracks.set(slot, previous);
      sink(previous.id, this.#position, this.#rotation);
    }
    reader.align();
    for (let i = 0, slot = -1; i < deltas; i++) {
      slot += 1 + reader.natural();
      const track = this.#tracks.get(slot);
      check(track && track.clock < this.#clock, "a delta has no earlier record");
      this.#readDelta(reader, track);
      sink(track.id, this.#position, this.#rotation);
    }
    check(reader.bitsLeft < 8, "bytes are left over");
  }

  #readTimes(reader: BitReader): void {
    const clock = reader.varint();
    check(this.#clock < clock && clock < POWERS[53], "its clock does not rise");
    this.#clock = clock;
    this.#horizon = reader.varint();
    check(this.#horizon >= 1 && this.#horizon <= POWERS[20], "its horizon is out of range");
  }

  #readPrecision(reader: BitReader): void {
    const bits = reader.bits(8);
    const step = reader.float64();
    check(bits >= 4 && bits <= 16 && step >= 1e-6 && step <= 1e3, "its precision is out of range");
    if (bits !== this.#rotationBits || step !== this.#positionStep) this.#tracks.clear();
    this.#rotationBits = bits;
    this.#positionStep = step;
    this.#unit2 = 2 * (POWERS[bits - 1] - 1) ** 2;
  }

  #readKey(reader: BitReader, previous: Track | undefined): Track {
    const id = (previous?.id ?? 0) + 1 + unfold(reader.natural());
    const position = reader.vector(3).map((offset, i) => offset + (previous?.position[i] ?? 0));
    const dropped = reader.bits(2);
    const negative = reader.bits(1) === 1;
    const rotation = reader.vector(3);
    rotation.splice(dropped, 0, 0);
    const track: Track = {
      id,
      position,
      rotation,
      motion: reader.vector(3),
      spin: reader.vector(4),
      clock: 0,
      span: this.#horizon - reader.natural(),
      positionLevel: reader.natural(),
      rotationLevel: reader.natural(),
    };
    check(id >= 1 && id < POWERS[32] && track.span >= 1, "a key's id or span is out of range");
    check(Math.max(track.positionLevel, track.rotationLevel) < POWERS[27], "a key's level is out of range");
    check(within(track.spin, POWERS[this.#rotationBits + 1]), "a key's spin is out of range");
    this.#complete(track, dropped, negative);
    return track;
  }

  #readDelta(reader: BitReader, track: Track): void {
    const { position, rotation, motion, spin, span, positionLevel, rotationLevel } = track;
    const gap = this.#clock - track.clock;
    const stretch = (change: number): number =>
      gap <= this.#horizon ? Math.floor((2 * change * gap + span) / (2 * span)) : 0;

    track.positionLevel = Math.floor(positionLevel / 2);
    for (let i = 0; i < 3; i++) {
      const error = reader.folded(positionLevel);
      track.positionLevel += error;
      motion[i] = stretch(motion[i]) + unfold(error);
      position[i] += motion[i];
    }

    const bend = Math.floor((65536 * (spin[0] ** 2 + spin[1] ** 2 + spin[2] ** 2 + spin[3] ** 2)) / this.#unit2);
    let dropped = 0;
    for (let i = 0; i < 4; i++) {
      const before = rotation[i];
      rotation[i] += stretch(spin[i] - Math.floor((bend * before + 32768) / 65536));
      spin[i] = -before; // the new rotation is added once it is known
      if (Math.abs(rotation[i]) > Math.abs(rotation[dropped])) dropped = i;
    }
    track.rotationLevel = Math.floor(rotationLevel / 2);
    for (let i = 0; i < 4; i++) {
      if (i === dropped) continue;
      const error = reader.folded(rotationLevel);
      track.rotationLevel += error;
      rotation[i] += unfold(error);
    }
    track.span = Math.min(gap, this.#horizon);
    this.#complete(track, dropped, rotation[dropped] < 0);
    for (let i = 0; i < 4; i++) spin[i] += rotation[i];
  }

  /** Finds the dropped component from the quaternion's length, and the pose in true units. */
  #complete(track: Track, dropped: number, negative: boolean): void {
    const { position, rotation } = track;
    rotation[dropped] = 0;
    const rest = this.#unit2 - (rotation[0] ** 2 + rotation[1] ** 2 + rotation[2] ** 2 + rotation[3] ** 2);
    check(rest >= 0 && within(position, POWERS[44]) && within(track.motion, POWERS[30]), "a pose is out of range");
    const size = Math.sqrt(rest);
    const sign = negative ? -1 : 1;
    const unit = Math.sqrt(this.#unit2);
    for (let i = 0; i < 3; i++) this.#position[i] = position[i] * this.#positionStep;
    for (let i = 0; i < 4; i++) this.#rotation[i] = (i === dropped ? sign * size : rotation[i]) / unit;
    rotation[dropped] = sign * Math.floor(size + 0.5);
    track.clock = this.#clock;
  }
}
