import type { WheelOutline } from "./generated.js";
import { multiply, quatFromTurn, rotate } from "./rotations.js";
import { Trail } from "./trail.js";
import { identityPose, type Pose } from "./values.js";

// The units of a snapshot's `wheels`: see docs/snapshots.md.
const COMPRESSION_STEPS = 126;
const RAD_PER_ANGLE_STEP = 0.001;
const RAD_PER_ROLL_STEP = (2 * Math.PI) / 256;
const ROLL_PERIOD = 65536;

const state = identityPose();

/** A wheel's last few states. Its three numbers go through a trail as a position, which is interpolated linearly. */
export class WheelTrail {
  readonly #trail = new Trail();
  /** With no wrapping. */
  #roll = 0;

  add([compression, angle, roll]: readonly number[], tick: number, stillUntil: number, jumped: boolean): void {
    const change = roll - this.#roll;
    this.#roll += change - ROLL_PERIOD * Math.round(change / ROLL_PERIOD);
    this.#trail.add({ position: [compression, angle, this.#roll], rotation: [0, 0, 0, 1] }, tick, stillUntil, jumped);
  }

  /** Turns `pose` from the chassis's into the wheel's. */
  place({ position, travel }: WheelOutline, tick: number, pose: Pose): Pose {
    const [compression, angle, roll] = this.#trail.poseAt(tick, state).position;
    const height = position[1] + travel * (compression / COMPRESSION_STEPS - 0.5);
    const offset = rotate(pose.rotation, [position[0], height, position[2]]);
    for (let i = 0; i < 3; i++) pose.position[i] += offset[i];
    multiply(pose.rotation, quatFromTurn([0, 1, 0], angle * RAD_PER_ANGLE_STEP), pose.rotation);
    multiply(pose.rotation, quatFromTurn([-1, 0, 0], roll * RAD_PER_ROLL_STEP), pose.rotation);
    return pose;
  }
}
