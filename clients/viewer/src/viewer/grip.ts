import { Matrix3, Matrix4, Quaternion, Vector3 } from "three";
import type { BodyGetResult, BodyInfoResult, Vec3 } from "tumble-client";
import { tensorOf } from "./inertia.js";

const MAX_FREQUENCY = 14; // rad/s
/** The most phase, in radians, that the loop's delay may cost. Much more and a held body would ring. */
const MAX_LAG = 0.3;
/** A loop that is slower than this can't follow a body's swing about the held point, so it carries the centre instead. */
const LEAST_SWINGING_FREQUENCY = 6; // rad/s
const SPIN_DAMPING = 3; // per second

/** Finds the force that draws a point of a body to a target as a critically damped spring would. */
export class Grip {
  readonly #mass: number;
  readonly #inertia: Matrix3;
  readonly #center: Vector3;
  readonly #gravity: Vector3;
  /** Keeps the world axes that the body may turn about. */
  readonly #freedom: Matrix3;
  #isCarrying = false;

  /** `point` is in the body's frame. The pull stops growing at a stretch of `reach`. */
  constructor(
    info: BodyInfoResult,
    gravity: Vec3,
    readonly point: Vector3,
    readonly reach: number,
  ) {
    this.#mass = info.mass ?? 1;
    this.#inertia = tensorOf(info.inertia ?? [1, 1, 1]);
    this.#center = new Vector3(...(info.center_of_mass ?? [0, 0, 0]));
    this.#gravity = new Vector3(...gravity).multiplyScalar(info.gravity_scale ?? 1);
    this.#freedom = tensorOf((["rx", "ry", "rz"] as const).map((axis) => (info.lock?.includes(axis) ? 0 : 1)));
  }

  /** `state` is the body's alone. `delayS` is how long it is from one reading to the next. */
  pull(state: BodyGetResult, target: Vector3, delayS: number): { force: Vec3; torque: Vec3; local_point?: Vec3 } {
    const rotation = new Quaternion().fromArray(state.rotation);
    const spin = new Vector3().fromArray(state.angular_velocity);
    const arm = this.point.clone().sub(this.#center).applyQuaternion(rotation);
    const place = this.point.clone().applyQuaternion(rotation).add(new Vector3().fromArray(state.position));
    const velocity = spin.clone().cross(arm).add(new Vector3().fromArray(state.velocity));
    const turn = new Matrix3().setFromMatrix4(new Matrix4().makeRotationFromQuaternion(rotation));
    const inertia = turn.clone().multiply(this.#inertia).multiply(turn.transpose());

    const frequency = Math.min(MAX_FREQUENCY, MAX_LAG / delayS);
    const stretch = target.clone().sub(place).clampLength(0, this.reach);
    const spinDamping = Math.min(SPIN_DAMPING, frequency);
    this.#isCarrying ||= frequency < LEAST_SWINGING_FREQUENCY;
    if (this.#isCarrying) {
      const wanted = stretch
        .multiplyScalar(frequency ** 2)
        .addScaledVector(new Vector3(...state.velocity), -2 * frequency);
      return {
        force: wanted.sub(this.#gravity).multiplyScalar(this.#mass).toArray(),
        torque: spin.applyMatrix3(inertia).multiplyScalar(-spinDamping).toArray(),
      };
    }
    const acceleration = stretch.multiplyScalar(frequency ** 2).addScaledVector(velocity, -2 * frequency);

    // The torque slows the swing about the held point. The force makes up for what that and gravity do to the point.
    const orbit = arm.clone().cross(spin.clone().cross(arm)).multiplyScalar(this.#mass);
    const torque = spin.applyMatrix3(inertia).add(orbit).multiplyScalar(-spinDamping);
    const inverseInertia = this.#freedom.clone().multiply(inertia.invert()).multiply(this.#freedom);
    acceleration.sub(this.#gravity).sub(torque.clone().applyMatrix3(inverseInertia).cross(arm));
    const force = acceleration.applyMatrix3(this.#massAt(arm, inverseInertia));
    return { force: force.toArray(), torque: torque.toArray(), local_point: this.point.toArray() };
  }

  /** A force F at arm r accelerates that point by (1/m − [r]× I⁻¹ [r]×) F. This is that matrix's inverse. */
  #massAt({ x, y, z }: Vector3, inverseInertia: Matrix3): Matrix3 {
    const cross = new Matrix3(0, -z, y, z, 0, -x, -y, x, 0);
    const response = cross.clone().multiply(inverseInertia).multiply(cross.transpose());
    for (const i of [0, 4, 8]) response.elements[i] += 1 / this.#mass;
    return response.invert();
  }
}
