import { multiply, quatFromTurn, type Rotation, slerp } from "./rotations.js";
import type { Pose, Vec3 } from "./values.js";

const LENGTH = 16;
// The layout of a point.
const TICK = 0;
const JUMPED = 1;
const POSITION = 2;
const ROTATION = 5;
const TURN = 9;
const STRIDE = 12;

const NO_TURN: Vec3 = [0, 0, 0];
const scratch: Rotation = [0, 0, 0, 1];

/** A body's interpolation buffer: its last few poses. It grows as they come, so a body that never moves holds one. */
export class Trail {
  readonly #points: number[] = [];
  #added = 0;

  /** The body stayed at its last pose until `stillUntil`, the tick of the snapshot before. `turn` is per tick. */
  add(pose: Pose, tick: number, stillUntil: number, jumped: boolean, turn = NO_TURN): void {
    const points = this.#points;
    const last = this.#start(1);
    if (this.#added && points[last + TICK] === tick) {
      jumped ||= points[last + JUMPED] === 1;
      this.#added--;
    } else if (this.#added && points[last + TICK] < stillUntil && stillUntil < tick) {
      const held = this.#append(stillUntil, false);
      for (let i = POSITION; i < STRIDE; i++) points[held + i] = i < TURN ? points[last + i] : 0;
    }
    const at = this.#append(tick, jumped);
    for (let i = 0; i < 3; i++) points[at + POSITION + i] = pose.position[i];
    for (let i = 0; i < 4; i++) points[at + ROTATION + i] = pose.rotation[i];
    for (let i = 0; i < 3; i++) points[at + TURN + i] = turn[i];
  }

  poseAt(tick: number, out: Pose): Pose {
    const points = this.#points;
    let later = this.#start(1);
    for (let back = 2; back <= Math.min(this.#added, LENGTH) && tick < points[later + TICK]; back++) {
      const earlier = this.#start(back);
      const from = points[earlier + TICK];
      if (tick > from) {
        const share = points[later + JUMPED] ? 0 : (tick - from) / (points[later + TICK] - from);
        return this.#blend(earlier, later, share, out);
      }
      later = earlier;
    }
    return this.#added ? this.#blend(later, later, 0, out) : out;
  }

  #start(back: number): number {
    return ((this.#added - back) % LENGTH) * STRIDE;
  }

  #append(tick: number, jumped: boolean): number {
    const at = (this.#added++ % LENGTH) * STRIDE;
    this.#points[at + TICK] = tick;
    this.#points[at + JUMPED] = Number(jumped);
    return at;
  }

  #turnOf(point: number): Vec3 | undefined {
    const points = this.#points;
    const at = point + TURN;
    return points[at] || points[at + 1] || points[at + 2] ? [points[at], points[at + 1], points[at + 2]] : undefined;
  }

  #rotationOf(point: number, out: Rotation): Rotation {
    for (let i = 0; i < 4; i++) out[i] = this.#points[point + ROTATION + i];
    return out;
  }

  /** A body that spins fast has each end carried to this moment first. They are then near, so the short way is right. */
  #blend(from: number, to: number, share: number, out: Pose): Pose {
    const points = this.#points;
    for (let i = 0; i < 3; i++) {
      const start = points[from + POSITION + i];
      out.position[i] = start + share * (points[to + POSITION + i] - start);
    }
    const start = this.#rotationOf(from, out.rotation);
    const end = this.#rotationOf(to, scratch);
    const last = share ? this.#turnOf(to) : undefined;
    if (last) {
      const first = this.#turnOf(from) ?? last;
      const mean: Vec3 = [(first[0] + last[0]) / 2, (first[1] + last[1]) / 2, (first[2] + last[2]) / 2];
      const ticks = points[to + TICK] - points[from + TICK];
      multiply(quatFromTurn(mean, share * ticks), start, start);
      multiply(quatFromTurn(mean, (share - 1) * ticks), end, end);
    }
    slerp(start, end, share, out.rotation);
    return out;
  }
}
