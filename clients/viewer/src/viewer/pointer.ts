import type { Ray } from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";
import type { Client, MirroredBody } from "tumble-client";
import type { Figures } from "../drawing/figures.js";
import type { View } from "../drawing/view.js";
import { toast } from "./dom.js";
import { Drag } from "./drag.js";
import { type Pick, pick, rayThrough } from "./picking.js";

/** A press that moves less than this is a click. */
const CLICK_PIXELS = 5;
const HOVER_MS = 80;

type Spot = { x: number; y: number };

/** Mouse and touch: a press on a body drags it, and anywhere else moves the camera. */
export class Pointer {
  /** Whether a press on a body takes hold of it. */
  grabs = true;
  onGrab: (pick: Pick) => void = () => {};
  onClick: (ray: Ray) => void = () => {};
  readonly #orbit: OrbitControls;
  #spot?: Spot;
  #pressedAt?: Spot;
  #drag?: Drag;
  #hoveredAtMs = 0;

  constructor(
    readonly client: Client,
    readonly view: View,
    readonly figures: Figures,
  ) {
    const { canvas } = view;
    // These come before the orbit's own listeners, and so can switch it off.
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", (event) => this.#lift(event));
    canvas.addEventListener("pointercancel", () => this.#letGo());
    canvas.addEventListener("wheel", (event) => this.#drag?.push(-0.04 * Math.sign(event.deltaY), this.ray), {
      passive: true,
    });
    addEventListener("blur", () => this.#letGo());
    this.#orbit = new OrbitControls(view.camera, canvas);
    Object.assign(this.#orbit, { target: view.target, enableDamping: true, minDistance: 0.01, maxDistance: 1e8 });
  }

  /** Through the pointer, or the middle of the view if there has been none. */
  get ray(): Ray {
    return rayThrough(this.view, this.#spot ?? { x: innerWidth / 2, y: innerHeight / 2 });
  }

  get isDragging(): boolean {
    return this.#drag !== undefined;
  }

  update(elapsedS: number): void {
    this.#orbit.dampingFactor = 1 - Math.exp(-14 * elapsedS);
    this.#orbit.update();
    if (this.#drag && !this.figures.has(this.#drag.pick.figure)) this.#letGo();
    this.#drag?.draw();
  }

  #mayDrag({ motion, owner }: MirroredBody): boolean {
    const { role, player } = this.client.session;
    const mayPush = role === "admin" || (role === "player" && owner === player);
    return this.grabs && motion === "dynamic" && mayPush && this.client.state === "open";
  }

  #press(event: PointerEvent): void {
    if (!event.isPrimary || event.button !== 0) return;
    this.#spot = this.#pressedAt = { x: event.clientX, y: event.clientY };
    const picked = event.shiftKey ? undefined : pick(this.figures, this.ray);
    if (!picked || !this.#mayDrag(picked.figure.body)) return;
    this.#orbit.enabled = false;
    this.view.canvas.setPointerCapture(event.pointerId);
    this.view.canvas.dataset.hand = "closed";
    this.#drag = new Drag(this.client, this.view, picked);
    this.onGrab(picked);
  }

  #move(event: PointerEvent): void {
    if (!event.isPrimary) return;
    const pressedAt = this.#pressedAt;
    this.#spot = { x: event.clientX, y: event.clientY };
    if (pressedAt && Math.hypot(pressedAt.x - event.clientX, pressedAt.y - event.clientY) > CLICK_PIXELS) {
      this.#pressedAt = undefined;
      if (this.#drag && this.client.settings.paused) toast("The world is paused, so the pull acts only as it steps.");
    }
    this.#drag?.aim(this.ray);
    if (event.buttons || event.timeStamp - this.#hoveredAtMs < HOVER_MS) return;
    this.#hoveredAtMs = event.timeStamp;
    const movable = [...this.figures].filter(({ body }) => this.#mayDrag(body));
    this.view.canvas.dataset.hand = pick(movable, this.ray) ? "open" : "";
  }

  #lift(event: PointerEvent): void {
    if (!event.isPrimary) return;
    if (this.#pressedAt && !this.#drag) this.onClick(this.ray);
    this.#letGo();
  }

  #letGo(): void {
    this.#drag?.release();
    this.#drag = this.#pressedAt = undefined;
    this.#orbit.enabled = true;
    this.view.canvas.dataset.hand = "";
  }
}
