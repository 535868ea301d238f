import { MathUtils, Quaternion, type Ray, Vector3 } from "three";
import type { Client, Shape } from "tumble-client";
import type { Figures } from "../drawing/figures.js";
import type { View } from "../drawing/view.js";
import { shrug } from "./dom.js";
import { pick } from "./picking.js";

/** Past this many, the page takes back the oldest thing that it threw. */
const MAX_THROWN = 200;

const SHAPES: ((size: number) => Shape)[] = [
  (size) => ({ type: "box", size: [size, size, size] }),
  (size) => ({ type: "sphere", radius: 0.6 * size }),
  (size) => ({ type: "box", size: [1.5 * size, 0.6 * size, 0.9 * size] }),
  (size) => ({ type: "capsule", radius: 0.4 * size, height: 1.7 * size }),
  (size) => ({ type: "cylinder", radius: 0.55 * size, height: 0.9 * size }),
];

/** Throwing and blasting, scaled to the view so that they suit marbles and mountains alike. */
export class Toys {
  #thrown: number[] = [];
  #count = 0;

  constructor(
    readonly client: Client,
    readonly view: View,
    readonly figures: Figures,
  ) {
    client.on("snapshot", ({ reset }) => {
      if (reset) this.#thrown = []; // their ids may now be other bodies'
    });
  }

  /** Lobs something so that it lands where the ray points. */
  async throw(ray: Ray): Promise<void> {
    const { client, view } = this;
    const distance = Math.min(pick(this.figures, ray)?.distance ?? view.distance, 3 * view.distance);
    const size = MathUtils.clamp(view.distance / 36, 0.01, 1000);
    const below = new Vector3(0, -2 * size, 0).applyQuaternion(view.camera.quaternion);
    const start = ray.at(0.3 * distance, new Vector3()).add(below);
    const gravity = new Vector3(...(client.settings.gravity ?? [0, 0, 0]));
    const flightS = Math.min(0.8, Math.sqrt((0.3 * distance) / gravity.length()));
    const velocity = ray.at(distance, new Vector3()).sub(start).divideScalar(flightS);
    const toy = {
      shape: SHAPES[this.#count++ % SHAPES.length](size),
      position: start.toArray(),
      rotation: new Quaternion().random().toArray(),
      velocity: velocity
        .addScaledVector(gravity, -flightS / 2)
        .clampLength(0, 1000)
        .toArray(),
      angular_velocity: new Vector3().randomDirection().multiplyScalar(5).toArray(),
      density: 600,
      restitution: 0.2,
      rolling_resistance: 0.03,
    };
    const { ids } = await client.body.create({ bodies: [toy] });
    this.#thrown.push(...ids);
    if (this.#thrown.length > MAX_THROWN) client.body.remove({ bodies: this.#thrown.splice(0, 1) }).catch(shrug);
  }

  /** Strong enough to toss the nearest body about as high as the blast is wide. */
  async blast(ray: Ray): Promise<void> {
    const { client, view } = this;
    const radius = MathUtils.clamp(view.distance / 6, 0.01, 1e4);
    const point = pick(this.figures, ray)?.point ?? ray.at(view.distance, new Vector3());
    let nearest: number | undefined;
    let least = radius;
    for (const { body, position } of this.figures) {
      const distance = position.distanceTo(point);
      if (body.motion === "dynamic" && distance < least) [nearest, least] = [body.id, distance];
    }
    if (nearest === undefined) return;
    const { mass = 1 } = await client.body.info({ body: nearest });
    const speed = 2 * Math.sqrt(Math.max(Math.hypot(...(client.settings.gravity ?? [])), 1) * radius);
    point.y -= radius / 5; // so that things on the ground go up
    await client.world.explode({ position: point.toArray(), radius, impulse: Math.min(mass * speed, 1e18) });
  }
}
