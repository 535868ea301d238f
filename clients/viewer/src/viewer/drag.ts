import { Group, Plane, type Ray, Vector3 } from "three";
import type { Client } from "tumble-client";
import type { Figure } from "../drawing/figure.js";
import type { View } from "../drawing/view.js";
import { complain, shrug } from "./dom.js";
import { Grip } from "./grip.js";
import { Marker } from "./markers.js";

const KEY = "viewer.drag";
const PERIOD_MS = 12;
/** A force lapses this many delays after it was sent, so that a page that stalls lets go. */
const HOLD_DELAYS = 3;

/** Holds a body by the picked point, with a force that follows the pointer. */
export class Drag {
  /** In the body's frame. */
  readonly #point: Vector3;
  readonly #target: Vector3;
  /** The target stays in this, which faces the camera. */
  readonly #plane: Plane;
  readonly #rope = new Marker("rod", "#27324a");
  readonly #knot = new Marker("dot", "#ffffff");
  readonly #markers = new Group().add(this.#rope, this.#knot);
  #isHeld = true;

  constructor(
    readonly client: Client,
    readonly view: View,
    readonly figure: Figure,
    point: Vector3,
  ) {
    this.#point = point;
    this.#target = figure.toWorld(point);
    this.#plane = new Plane().setFromNormalAndCoplanarPoint(view.camera.getWorldDirection(new Vector3()), this.#target);
    view.world.add(this.#markers);
    this.#hold().catch((error) => {
      this.release();
      (error?.code === "not_found" ? shrug : complain)(error);
    });
  }

  aim(ray: Ray): void {
    ray.intersectPlane(this.#plane, this.#target);
  }

  /** Moves the target away from the camera, by a share of its distance. */
  push(share: number, ray: Ray): void {
    this.#plane.constant += share * this.#plane.distanceToPoint(ray.origin);
    this.aim(ray);
  }

  draw(): void {
    const point = this.figure.toWorld(this.#point);
    const size = point.distanceTo(this.view.camera.position);
    this.#rope.span(point, this.#target, size / 900);
    this.#knot.mark(point, size / 260);
    this.view.invalidate();
  }

  release(): void {
    if (!this.#isHeld) return;
    this.#isHeld = false;
    this.#markers.removeFromParent();
    this.view.invalidate();
    this.client.body.force({ body: this.figure.body.id, key: KEY, ticks: 0 }).catch(shrug);
  }

  /** Snapshots are rounded and late, so this reads the body itself. The slower the loop, the softer the spring. */
  async #hold(): Promise<void> {
    const { client } = this;
    const body = this.figure.body.id;
    const { gravity = [0, 0, 0], tick_rate: tickRate = 60 } = client.settings;
    const grip = new Grip(await client.body.info({ body }), gravity, this.#point, this.view.distance / 8);
    let delayTicks = 1 + (client.roundTripMs / 1000) * tickRate;
    let lastTick: number | undefined;
    while (this.#isHeld) {
      const pause = new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
      const state = await client.body.get({ bodies: [body] });
      if (this.#isHeld && state.tick !== lastTick) {
        const gap = Math.min(state.tick - (lastTick ?? state.tick), tickRate);
        delayTicks = Math.max(gap, 1, 0.9 * delayTicks);
        lastTick = state.tick;
        const ticks = Math.ceil(HOLD_DELAYS * delayTicks);
        const pull = grip.pull(state, this.#target, delayTicks / tickRate);
        client.send("body.force", { body, ...pull, key: KEY, ticks });
      }
      await pause;
    }
  }
}
