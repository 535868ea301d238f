import { Vector3 } from "three";
import type { Client } from "tumble-client";
import type { Figures } from "../drawing/figures.js";
import type { View } from "../drawing/view.js";
import { element, isTyping, shrug } from "./dom.js";
import { Stick } from "./stick.js";

const PERIOD_MS = 50;
/** Each command lapses after this long, so that the avatar stops if the page stalls. */
const HOLD_S = 0.4;
const WALK_SPEED = 5;
const RUN_SPEED = 9;
const JUMP_SPEED = 5;
/** In m: how near below a dynamic avatar the ground must be, for a jump. */
const GROUND_GAP = 0.1;
const LEAST_GROUND_NORMAL_Y = 0.3;
/** For an avatar that is a dynamic body, in m/s². */
const PUSH = 14;
const STEPS: Record<string, [right: number, back: number]> = {
  KeyW: [0, -1],
  KeyS: [0, 1],
  KeyA: [-1, 0],
  KeyD: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
};

/** Drives the client's avatar from the keyboard or by touch, and keeps the camera on it. A vehicle has a Driver. */
export class Walker {
  readonly #down = new Set<string>();
  readonly stick = new Stick(element("stick"));
  #isJumping = false;
  #isRunning = false;
  #wasMoving = false;
  #known?: { id: number; mass: number };

  constructor(
    readonly client: Client,
    readonly view: View,
    readonly figures: Figures,
  ) {
    addEventListener("keydown", (event) => this.#press(event));
    addEventListener("keyup", (event) => {
      this.#isRunning = event.shiftKey;
      if (this.#down.delete(event.code)) this.#drive();
    });
    addEventListener("blur", () => this.#down.clear());
    element("jump").onpointerdown = () => this.#drive(true);
    setInterval(() => this.#drive(), PERIOD_MS);
  }

  followWithCamera(elapsedS: number): void {
    const avatar = this.figures.get(this.client.avatar);
    if (!avatar?.model) return;
    const { camera, target } = this.view;
    const share = 1 - Math.exp(-8 * elapsedS);
    const offset = camera.position.clone().sub(target);
    const farthest = 14 * avatar.model.radius;
    if (offset.length() > farthest) offset.lerp(offset.clone().setLength(farthest), share);
    camera.position.copy(target.lerp(avatar.position, share)).add(offset);
  }

  #press(event: KeyboardEvent): void {
    this.#isRunning = event.shiftKey;
    if (!this.client.avatar || isTyping(event) || !(event.code in STEPS || event.code === "Space")) return;
    event.preventDefault();
    if (event.repeat) return;
    if (event.code !== "Space") this.#down.add(event.code);
    this.#drive(event.code === "Space");
  }

  /** Level, of length at most 1, and as the camera sees it. */
  #direction(): Vector3 {
    const direction = new Vector3(this.stick.tilt.x, 0, this.stick.tilt.y);
    for (const code of this.#down) direction.add(new Vector3(STEPS[code][0], 0, STEPS[code][1]));
    const behind = this.view.camera.position.clone().sub(this.view.target);
    return direction.clampLength(0, 1).applyAxisAngle(new Vector3(0, 1, 0), Math.atan2(behind.x, behind.z));
  }

  #drive(jumps = false): void {
    const { client } = this;
    const avatar = client.bodies.get(client.avatar);
    const direction = this.#direction();
    const isMoving = direction.lengthSq() > 0;
    if (!avatar || avatar.wheels || !(isMoving || jumps || this.#wasMoving)) return;
    this.#wasMoving = isMoving;
    const command = { body: avatar.id, ticks: Math.ceil(HOLD_S * (client.settings.tick_rate ?? 60)) };
    if (avatar.motion === "character") {
      const yaw = isMoving ? Math.atan2(-direction.x, -direction.z) : undefined;
      const velocity = direction.multiplyScalar(this.#isRunning ? RUN_SPEED : WALK_SPEED).toArray();
      client.send("character.move", { ...command, velocity, yaw, jump: jumps ? JUMP_SPEED : 0 });
    } else if (avatar.motion === "dynamic") {
      const mass = this.#massOf(avatar.id);
      client.send("body.force", { ...command, force: direction.multiplyScalar(mass * PUSH).toArray(), key: "walk" });
      if (jumps) this.#jump(avatar.id).catch(shrug);
    }
  }

  /** The server lets only a grounded character jump. For a dynamic body, this looks for the ground itself. */
  async #jump(body: number): Promise<void> {
    const { client } = this;
    if (this.#isJumping) return;
    this.#isJumping = true;
    try {
      const { position, rotation, velocity = [0, 0, 0], mass = 0 } = await client.body.info({ body });
      const shape = client.bodies.get(body)?.shape;
      if (shape === undefined || velocity[1] > JUMP_SPEED / 2) return;
      const { hit } = await client.query.sweep({
        shape,
        position,
        rotation,
        direction: [0, -1, 0],
        distance: GROUND_GAP,
        ignore: [body],
      });
      if (hit && hit.normal[1] > LEAST_GROUND_NORMAL_Y)
        await client.body.impulse({ body, impulse: [0, mass * JUMP_SPEED, 0] });
    } finally {
      this.#isJumping = false;
    }
  }

  /** 0 until the server has said. */
  #massOf(id: number): number {
    if (this.#known?.id !== id) {
      const known = { id, mass: 0 };
      this.#known = known;
      this.client.body.info({ body: id }).then(({ mass }) => Object.assign(known, { mass }), shrug);
    }
    return this.#known.mass;
  }
}
