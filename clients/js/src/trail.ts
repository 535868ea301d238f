import type { Pose } from "./values.js";

const LENGTH = 16;
// The layout of a point.
const TICK = 0;
const JUMPED = 1;
const POSITION = 2;
const ROTATION = 5;
const STRIDE = 9;

/** A body's interpolation buffer: its last few poses. It grows as they come, so a body that never moves holds one. */
export class Trail {
  readonly #points: number[] = [];
  #added = 0;

  /** The body stayed at its last pose until `stillUntil`, the tick of the snapshot before. */
  add(pose: Pose, tick: number, stillUntil: number, jumped: boolean): void {
    const points = this.#points;
    const last = this.#start(1);
    if (this.#added && points[last + TICK] === tick) {
      jumped ||= points[last + JUMPED] === 1;
      this.#added--;
    } else if (this.#added && points[last + TICK] < stillUntil && stillUntil < tick) {
      const held = this.#append(stillUntil, false);
      for (let i = POSITION; i < STRIDE; i++) points[held + i] = points[last + i];
    }
    const at = this.#append(tick, jumped);
    for (let i = 0; i < 3; i++) points[at + POSITION + i] = pose.position[i];
    for (let i = 0; i < 4; i++) points[at + ROTATION + i] = pose.rotation[i];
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

  /** Linear in position, and slerp the short way round in rotation (Shoemake, 1985). */
  #blend(from: number, to: number, share: number, out: Pose): Pose {
    const points = this.#points;
    for (let i = 0; i < 3; i++) {
      const start = points[from + POSITION + i];
      out.position[i] = start + share * (points[to + POSITION + i] - start);
    }
    let cosine = 0;
    for (let i = ROTATION; i < STRIDE; i++) cosine += points[from + i] * points[to + i];
    const angle = share && Math.acos(Math.min(Math.abs(cosine), 1));
    const before = angle > 1e-4 ? Math.sin((1 - share) * angle) / Math.sin(angle) : 1 - share;
    const after = (angle > 1e-4 ? Math.sin(share * angle) / Math.sin(angle) : share) * (cosine < 0 ? -1 : 1);
    for (let i = 0; i < 4; i++)
      out.rotation[i] = before * points[from + ROTATION + i] + after * points[to + ROTATION + i];
    return out;
  }
}
