// Turns keys and touches into `vehicle.drive`.
import type { Client, MirroredBody } from "tumble-client";
import { element } from "../viewer/dom.js";
import { Stick } from "../viewer/stick.js";
import { TICK_RATE } from "./match.js";

/** A drive lapses after a second, so that the car of a hidden or frozen page stops. It is repeated well before that. */
const HOLD_TICKS = TICK_RATE;
const REPEAT_MS = 250;

export class Controls {
  readonly #down = new Set<string>();
  readonly #stick = new Stick(element("stick"));
  #sent = { drive: "", atMs: 0 };

  constructor(readonly client: Client) {
    addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
      if (event.code === "Space") event.preventDefault(); // or it would press whatever was last clicked
      if (event.code === "KeyR" && !event.repeat) element("respawn").click();
      this.#down.add(event.code);
    });
    addEventListener("keyup", ({ code }) => this.#down.delete(code));
    addEventListener("blur", () => this.#down.clear());
    for (const pedal of document.querySelectorAll<HTMLElement>("#pedals button")) {
      pedal.onpointerdown = ({ pointerId }) => {
        pedal.setPointerCapture(pointerId);
        this.#down.add(pedal.id);
      };
      pedal.onlostpointercapture = () => this.#down.delete(pedal.id);
      pedal.oncontextmenu = () => false; // a long press is not a wish for a menu
    }
  }

  /** Call it once a frame. */
  drive(car: MirroredBody, nowMs: number): void {
    const held = (...names: string[]): number => Number(names.some((name) => this.#down.has(name)));
    const drive = {
      body: car.id,
      throttle: held("KeyW", "ArrowUp", "go") - held("KeyS", "ArrowDown", "back"),
      steer: held("KeyA", "ArrowLeft") - held("KeyD", "ArrowRight") || -Math.round(20 * this.#stick.tilt.x) / 20,
      handbrake: held("Space", "handbrake") > 0,
    };
    // Idle input is repeated too, since prediction sets its clock by how early inputs arrive. But a window in the
    // background keeps quiet, as its player may be driving the same car from another.
    const isActive = drive.throttle || drive.steer || drive.handbrake || document.hasFocus();
    const isDue = isActive && nowMs > this.#sent.atMs + REPEAT_MS;
    if (JSON.stringify(drive) === this.#sent.drive && !isDue) return;
    this.#sent = { drive: JSON.stringify(drive), atMs: nowMs };
    this.client.send("vehicle.drive", { ...drive, ticks: HOLD_TICKS });
  }
}
