import type { Ray, Vector3 } from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";
import type { Client, MirroredBody } from "tumble-client";
import type { Figure } from "../drawing/figure.js";
import type { Figures } from "../drawing/figures.js";
import type { View } from "../drawing/view.js";
import { toast } from "./dom.js";
import { Drag } from "./drag.js";
import { pick, rayThrough } from "./picking.js";

/** A press that moves less than this is a click. A finger wobbles more than a mouse. */
const CLICK_PIXELS = { mouse: 5, touch: 12 };
const HOVER_MS = 80;

type Spot = { x: number; y: number };

/** Mouse and touch: a press that moves drags the body under it, or else the camera. Two fingers move the camera. */
export class Pointer {
  /** Whether a press on a body takes hold of it. */
  grabs = true;
  onGrab: (figure: Figure) => void = () => {};
  onClick: (ray: Ray) => void = () => {};
  onPan: () => void = () => {};
  readonly #orbit: OrbitControls;
  #spot?: Spot;
  #pressedAt?: Spot;
  /** The body under a press that has not yet moved, and the point in its frame. */
  #pressed?: { figure: Figure; point: Vector3 };
  #drag?: Drag;
  #hoveredAtMs = 0;

  constructor(
    readonly client: Client,
    readonly view: View,
    readonly figures: Figures,
  ) {
    const { canvas } = view;
    // These come before the orbit's own listeners, and so can keep it from turning.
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
    this.#stayAboveGround();
    if (this.#drag && !this.figures.has(this.#drag.figure)) this.#letGo();
    this.#drag?.draw();
  }

  /** A plane is solid below, and shows nothing from there. */
  #stayAboveGround(): void {
    const { camera, distance } = this.view;
    for (const plane of this.figures.planes) {
      const local = plane.toLocal(camera.position);
      if (local.y < distance / 20) camera.position.copy(plane.toWorld(local.setY(distance / 20)));
    }
  }

  #mayDrag({ motion, owner }: MirroredBody): boolean {
    const { role, player } = this.client.session;
    const mayPush = role === "admin" || (role === "player" && owner === player);
    return this.grabs && motion === "dynamic" && mayPush && this.client.state === "open";
  }

  #press(event: PointerEvent): void {
    if (!event.isPrimary) this.#letGo(); // a second finger makes it a pinch
    if (!event.isPrimary || event.button === 2 || event.shiftKey) this.onPan();
    if (!event.isPrimary || event.button !== 0) return;
    this.#spot = this.#pressedAt = { x: event.clientX, y: event.clientY };
    const picked = event.shiftKey ? undefined : pick(this.figures, this.ray);
    if (!picked || !this.#mayDrag(picked.figure.body)) return;
    this.#pressed = { figure: picked.figure, point: picked.figure.toLocal(picked.point) };
    this.#orbit.rotateSpeed = 0; // it must still see this finger, in case another joins it
    this.onGrab(picked.figure);
  }

  #startDrag({ figure, point }: { figure: Figure; point: Vector3 }): void {
    this.#orbit.enableZoom = false; // the wheel now moves the body
    this.view.canvas.dataset.hand = "closed";
    this.#drag = new Drag(this.client, this.view, figure, point);
    if (this.client.settings.paused) toast("The world is paused, so the pull acts only as it steps.");
  }

  #move(event: PointerEvent): void {
    if (!event.isPrimary) return;
    const pressedAt = this.#pressedAt;
    const slack = event.pointerType === "touch" ? CLICK_PIXELS.touch : CLICK_PIXELS.mouse;
    this.#spot = { x: event.clientX, y: event.clientY };
    if (pressedAt && Math.hypot(pressedAt.x - event.clientX, pressedAt.y - event.clientY) > slack) {
      this.#pressedAt = undefined;
      if (this.#pressed) this.#startDrag(this.#pressed);
    }
    this.#drag?.aim(this.ray);
    if (event.buttons || event.timeStamp - this.#hoveredAtMs < HOVER_MS) return;
    this.#hoveredAtMs = event.timeStamp;
    const movable = [...this.figures].filter(({ body }) => this.#mayDrag(body));
    this.view.canvas.dataset.hand = pick(movable, this.ray) ? "open" : "";
  }

  #lift(event: PointerEvent): void {
    if (!event.isPrimary) return;
    if (this.#pressedAt && !this.#pressed) this.onClick(this.ray);
    this.#letGo();
  }

  #letGo(): void {
    this.#drag?.release();
    this.#drag = this.#pressed = this.#pressedAt = undefined;
    Object.assign(this.#orbit, { rotateSpeed: 1, enableZoom: true });
    this.view.canvas.dataset.hand = "";
  }
}
