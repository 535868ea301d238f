import { Quaternion, Vector3 } from "three";
import type { Client, MirroredBody } from "tumble-client";
import { element, isTyping } from "./dom.js";
import type { Inspector } from "./inspector.js";
import type { Stick } from "./stick.js";

const PERIOD_MS = 50;
/** Each command lapses after this long, so that the throttle closes if the page stalls. */
const HOLD_S = 0.4;
/** In wheel radii a second. Faster than this, the pedal that opposes its motion is the brake. */
const CRAWL = 3;
const KEYS: Record<string, [forward: number, left: number]> = {
  KeyW: [1, 0],
  KeyS: [-1, 0],
  KeyA: [0, 1],
  KeyD: [0, -1],
  ArrowUp: [1, 0],
  ArrowDown: [-1, 0],
  ArrowLeft: [0, 1],
  ArrowRight: [0, -1],
  Space: [0, 0],
};

const clamp = (value: number): number => Math.max(-1, Math.min(value, 1));

/** Drives the avatar if that is a vehicle; with no avatar, the selected one. */
export class Driver {
  /** Called when it starts to drive the selection. */
  onDrive: () => void = () => {};
  readonly #down = new Set<string>();
  #wasDriving = false;

  constructor(
    readonly client: Client,
    readonly inspector: Inspector,
    readonly stick: Stick,
  ) {
    addEventListener("keydown", (event) => {
      if (!this.vehicle || isTyping(event) || !(event.code in KEYS)) return;
      event.preventDefault();
      if (event.repeat) return;
      this.#down.add(event.code);
      this.#drive();
    });
    addEventListener("keyup", (event) => this.#down.delete(event.code) && this.#drive());
    addEventListener("blur", () => this.#down.clear());
    const handbrake = element("handbrake");
    handbrake.onpointerdown = ({ pointerId }) => {
      handbrake.setPointerCapture(pointerId);
      this.#down.add("Space");
    };
    handbrake.onlostpointercapture = () => this.#down.delete("Space");
    setInterval(() => this.#drive(), PERIOD_MS);
  }

  /** The one that the keys and the stick would drive. */
  get vehicle(): MirroredBody | undefined {
    const { bodies, avatar, session } = this.client;
    const body = avatar ? bodies.get(avatar) : this.inspector.selected?.body;
    const mayDrive = session.role === "admin" || (session.role === "player" && body?.owner === session.player);
    return body?.wheels && mayDrive ? body : undefined;
  }

  /** From its poses, since packed snapshots have no velocities. */
  #forwardSpeed(body: MirroredBody): number {
    const { bodies, settings } = this.client;
    const travel = new Vector3(...body.position).sub(new Vector3(...body.poseAt(bodies.tick - 1).position));
    return -travel.applyQuaternion(new Quaternion(...body.rotation).invert()).z * (settings.tick_rate ?? 60);
  }

  #drive(): void {
    const body = this.vehicle;
    const isDriving = this.#down.size > 0 || this.stick.tilt.lengthSq() > 0;
    if (!body?.wheels || !(isDriving || this.#wasDriving)) return;
    if (!this.#wasDriving && !this.client.avatar) this.onDrive();
    this.#wasDriving = isDriving;
    const sum = (part: number): number => [...this.#down].reduce((total, code) => total + KEYS[code][part], 0);
    const pedal = clamp(sum(0) - this.stick.tilt.y);
    const brakes = Math.sign(pedal) * this.#forwardSpeed(body) < -CRAWL * body.wheels[0].radius;
    this.client.send("vehicle.drive", {
      body: body.id,
      throttle: brakes ? 0 : pedal,
      brake: brakes ? Math.abs(pedal) : 0,
      steer: clamp(sum(1) - this.stick.tilt.x),
      handbrake: this.#down.has("Space"),
      ticks: Math.ceil(HOLD_S * (this.client.settings.tick_rate ?? 60)),
    });
  }
}
