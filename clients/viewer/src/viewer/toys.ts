import { type Material, MathUtils, Quaternion, type Ray, Vector3 } from "three";
import { type Client, type Shape, TumbleError } from "tumble-client";
import type { Figures } from "../drawing/figures.js";
import type { View } from "../drawing/view.js";
import { shrug } from "./dom.js";
import { Marker } from "./markers.js";
import { pick } from "./picking.js";

/** Past this many, the page takes back the oldest thing that it threw. */
const MAX_THROWN = 200;
const MAX_BLASTED = 2000;
const FLASH_MS = 350;

const SHAPES: ((size: number) => Shape)[] = [
  (size) => ({ type: "box", size: [size, size, size] }),
  (size) => ({ type: "sphere", radius: 0.6 * size }),
  (size) => ({ type: "box", size: [1.5 * size, 0.6 * size, 0.9 * size] }),
  (size) => ({ type: "capsule", radius: 0.4 * size, height: 1.7 * size }),
  (size) => ({ type: "cylinder", radius: 0.55 * size, height: 0.9 * size }),
];

/** Throwing and blasting, scaled to the view so that they suit marbles and mountains alike. */
export class Toys {
  /** Oldest first. A name outlasts a new subscription, and unlike an id can't become another body's after a reset. */
  readonly #thrown: string[] = [];
  readonly #prefix = `toy-${Math.random().toString(36).slice(2, 7)}`;
  #count = 0;

  constructor(
    readonly client: Client,
    readonly view: View,
    readonly figures: Figures,
  ) {}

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
      name: `${this.#prefix}-${this.#count}`,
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
    await client.body.create({ bodies: [toy] });
    this.#thrown.push(toy.name);
    if (this.#thrown.length > MAX_THROWN) client.body.remove({ bodies: this.#thrown.splice(0, 1) }).catch(shrug);
  }

  /** Gives each body a speed, whatever its mass, that would toss one at the centre half as high as the blast reaches. */
  async blast(ray: Ray): Promise<void> {
    const { client, view } = this;
    const radius = MathUtils.clamp(view.distance / 6, 0.01, 1e4);
    const point = pick(this.figures, ray)?.point ?? ray.at(view.distance, new Vector3());
    const speed = Math.sqrt(Math.max(Math.hypot(...(client.settings.gravity ?? [])), 1) * radius);
    this.#flash(point, radius);
    const reached = [...this.figures]
      .filter(({ body }) => body.motion === "dynamic")
      .map(({ body, position, model }) => {
        const gap = Math.max(position.distanceTo(point) - (model?.radius ?? 0), 0);
        const away = position.clone().sub(point);
        away.y += radius / 5; // so that things on the ground go up
        return { body: body.id, gap, kick: away.setLength(speed * (1 - gap / radius)) };
      })
      .filter(({ gap }) => gap < radius)
      .sort((a, b) => a.gap - b.gap)
      .slice(0, MAX_BLASTED);
    const infos = await client.batch(reached.map(({ body }) => ["body.info", { body }] as const));
    await client.batch(
      reached.map(({ body, kick }, i) => {
        const info = infos[i];
        const mass = info instanceof TumbleError ? 0 : (info.mass ?? 0);
        return ["body.impulse", { body, impulse: kick.multiplyScalar(mass).toArray() }] as const;
      }),
    );
  }

  /** Shows where a blast is, and how far it reaches. */
  #flash(point: Vector3, radius: number): void {
    const ball = new Marker("dot", "#ff9f1c");
    const material = ball.material as Material;
    const startMs = performance.now();
    const grow = (): void => {
      const share = (performance.now() - startMs) / FLASH_MS;
      ball.mark(point, radius * Math.sqrt(Math.min(share + 0.1, 1)));
      material.opacity = 0.5 * (1 - share);
      this.view.invalidate();
      if (share < 1) return void requestAnimationFrame(grow);
      ball.removeFromParent();
      material.dispose();
    };
    this.view.world.add(ball);
    grow();
  }
}
