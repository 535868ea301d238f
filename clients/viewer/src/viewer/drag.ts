import { Group, Plane, type Ray, Vector3 } from "three";
import type { Client } from "tumble-client";
import type { Figure } from "../drawing/figure.js";
import type { View } from "../drawing/view.js";
import { complain, shrug } from "./dom.js";
import { Marker } from "./markers.js";

const KEY = "viewer.drag";
const PERIOD_MS = 15;
/** The spring lapses this long after it was last sent, so that a page that stalls lets go. */
const HOLD_S = 2;
const RENEW_MS = 300;
const HERTZ = 2.5;

/** Holds a body by the picked point. The server works the spring, so a slow link only delays its target. */
export class Drag {
  /** In the body's frame. */
  readonly #point: Vector3;
  readonly #target: Vector3;
  /** The target stays in this, which faces the camera. */
  readonly #plane: Plane;
  readonly #rope = new Marker("rod", "#27324a");
  readonly #knot = new Marker("dot", "#ffffff");
  readonly #markers = new Group().add(this.#rope, this.#knot);
  readonly #timer = setInterval(() => this.#send(), PERIOD_MS);
  #sent = { target: new Vector3(), atMs: -Infinity };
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
    this.#send();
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
    clearInterval(this.#timer);
    this.#markers.removeFromParent();
    this.view.invalidate();
    this.client.body.force({ body: this.figure.body.id, key: KEY, ticks: 0 }).catch(shrug);
  }

  #send(): void {
    if (this.#sent.target.equals(this.#target) && performance.now() - this.#sent.atMs < RENEW_MS) return;
    this.#sent = { target: this.#target.clone(), atMs: performance.now() };
    this.client.body
      .force({
        body: this.figure.body.id,
        local_point: this.#point.toArray(),
        spring: { target: this.#target.toArray(), hertz: HERTZ, max_stretch: this.view.distance / 8 },
        key: KEY,
        ticks: Math.ceil(HOLD_S * (this.client.settings.tick_rate ?? 60)),
      })
      .catch((error) => {
        if (this.#isHeld) (error?.code === "not_found" ? shrug : complain)(error);
        this.release();
      });
  }
}
