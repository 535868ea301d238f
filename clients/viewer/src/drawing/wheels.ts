import { Color, CylinderGeometry, Matrix4, Quaternion, Vector3 } from "three";
import { type Client, identityPose, type MirroredBody, type Pose } from "tumble-client";
import { Batch, type Instance } from "./batch.js";
import type { View } from "./view.js";

const RUBBER = new Color("#2b303b");
/** A cylinder's axis is Y, and a wheel's is X. */
const TO_AXLE = new Quaternion().setFromAxisAngle(new Vector3(0, 0, 1), Math.PI / 2);

const pose = identityPose();
const matrix = new Matrix4();
const position = new Vector3();
const rotation = new Quaternion();
const size = new Vector3();

interface Vehicle {
  instances: Instance[];
  /** The render tick that they were last placed for. */
  tick: number;
}

/** Draws every vehicle's wheels. Those of a vehicle that doesn't change aren't placed again. */
export class Wheels {
  readonly #batch: Batch;
  readonly #vehicles = new Map<MirroredBody, Vehicle>();
  readonly #origin = new Vector3();

  constructor(
    client: Client,
    readonly view: View,
  ) {
    const form = { geometry: new CylinderGeometry(1, 1, 1, 28), coarse: new CylinderGeometry(1, 1, 1, 12) };
    this.#batch = new Batch(view.scene, { ...form, marking: "quarters" }, "solid");
    client.on("enter", (body) => this.#enter(body));
    client.on("leave", (body) => this.#leave(body));
  }

  get count(): number {
    return this.#batch.count;
  }

  draw(tick: number): void {
    const hasNewOrigin = !this.#origin.equals(this.view.origin);
    this.#origin.copy(this.view.origin);
    for (const [body, vehicle] of this.#vehicles) {
      // While the world is paused, a command can move it without the tick changing.
      if (vehicle.tick > body.tick && !hasNewOrigin) continue;
      vehicle.tick = tick;
      this.#place(body, vehicle, (wheel) => body.wheelPoseAt(wheel, tick, pose));
    }
  }

  /** In place of `draw`, for poses that don't come from the mirror. */
  drawPosed(poseOf: (body: MirroredBody, wheel: number) => Pose): void {
    this.#origin.copy(this.view.origin);
    for (const [body, vehicle] of this.#vehicles) this.#place(body, vehicle, (wheel) => poseOf(body, wheel));
  }

  #place(body: MirroredBody, vehicle: Vehicle, poseOf: (wheel: number) => Pose): void {
    body.wheels?.forEach(({ radius, width }, i) => {
      const wheel = poseOf(i);
      position.fromArray(wheel.position).sub(this.#origin);
      rotation.fromArray(wheel.rotation).multiply(TO_AXLE);
      this.#batch.place(vehicle.instances[i], matrix.compose(position, rotation, size.set(radius, width, radius)));
    });
  }

  #enter(body: MirroredBody): void {
    this.#leave(body);
    if (!body.wheels) return;
    const instances = body.wheels.map(() => this.#batch.add());
    for (const instance of instances) this.#batch.paint(instance, RUBBER);
    this.#vehicles.set(body, { instances, tick: -1 });
    this.view.invalidate();
  }

  #leave(body: MirroredBody): void {
    for (const instance of this.#vehicles.get(body)?.instances ?? []) this.#batch.remove(instance);
    if (this.#vehicles.delete(body)) this.view.invalidate();
  }
}
