import { type Quaternion, Vector3, Vector4 } from "three";

const travel = new Vector3();

/** The stripes that run over one conveyor. */
export class Belt {
  /** For the shader: a place is at `xyz . place + w` stripes. */
  readonly stripes = { value: new Vector4() };

  /** `velocity` is in the body's frame, and `origin` is where the body is drawn. */
  run(velocity: readonly number[], origin: Vector3, rotation: Quaternion, radius: number, seconds: number): void {
    const speed = travel.fromArray(velocity).length();
    // Far enough apart that a fast belt doesn't seem to run backwards.
    const spacing = Math.max(Math.min(radius / 5, 1), speed / 10);
    travel.applyQuaternion(rotation).setLength(1 / spacing);
    const { x, y, z } = travel;
    this.stripes.value.set(x, y, z, -((travel.dot(origin) + (speed * seconds) / spacing) % 1));
  }
}
