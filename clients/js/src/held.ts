import type { Method } from "./generated.js";
import type { Id } from "./values.js";

/** The params of any command, as far as inputs go. */
export interface InputParams {
  body?: Id;
  joint?: Id;
  joints?: Iterable<unknown>;
  effort?: Iterable<number> | null;
  speed?: Iterable<number> | null;
  key?: string | null;
  ticks?: number | null;
  point?: unknown;
  motor?: { speed?: number | null } | null;
  calls?: unknown;
}

export interface Input {
  method: Method;
  params: InputParams;
}

const MAX_HELD_INPUTS = 4096;
const BODY_INPUTS = ["body.force", "body.impulse", "character.move", "vehicle.drive"];
const HOLDING_KEYS = [
  "force",
  "torque",
  "local_point",
  "spring",
  "frame",
  "velocity",
  "yaw",
  "motor",
  "ticks",
  "throttle",
  "brake",
  "steer",
  "handbrake",
];

const targetOf = ({ body, joint }: InputParams): Id | undefined => body ?? joint;

/** A deep copy of those keys, since the program may go on to change its own vectors. */
function pick(params: InputParams, keys: readonly string[]): InputParams {
  const copy = (value: unknown): unknown => {
    if (typeof value !== "object" || value === null) return value;
    return Symbol.iterator in value ? Array.from(value as Iterable<number>) : { ...value };
  };
  return Object.fromEntries(keys.map((key) => [key, copy(params[key as keyof InputParams])]));
}

/** Whether it is a force that would add up with the others like it, if they all waited for the world and came at once. */
export function isPassingForce({ method, params }: Input): boolean {
  return method === "body.force" && !params.key && params.ticks !== 0;
}

/** Makes an input for the avatar name it by its new id. */
export function replaceBody({ method, params }: Input, oldId?: number, newId?: number): void {
  if (BODY_INPUTS.includes(method) && newId !== undefined && params.body === oldId) params.body = newId;
}

/** The forces, walks, drives, efforts and motor speeds that last until they are replaced, and end with a connection. */
export class HeldInputs implements Iterable<Input> {
  /** Oldest first. */
  #inputs: Input[] = [];

  [Symbol.iterator](): Iterator<Input> {
    return this.#inputs.values();
  }

  clear(): void {
    this.#inputs = [];
  }

  /** Takes note of a command that was applied. An admin's motor speed is part of the world, and so isn't held. */
  note(method: Method, params: InputParams, isAdmin: boolean): void {
    // A `point` was where the body was then, so it would now be another spot on the body.
    if (method === "body.force") this.#replace({ method, params }, params.ticks === 0 && !params.point);
    else if (method === "character.move" || method === "vehicle.drive")
      this.#replace({ method, params }, !params.ticks);
    else if (method === "joint.set" && !isAdmin && typeof params.motor?.speed === "number")
      this.#replace({ method, params }, true);
    else if (method === "joint.drive") {
      if (params.effort) this.#replaceColumn(params, "effort", params.ticks === 0);
      if (params.speed && !isAdmin) this.#replaceColumn(params, "speed", true);
    } else if (method === "world.reset") this.clear();
    else if (method === "batch" && Array.isArray(params.calls))
      for (const call of params.calls) if (call?.[1]) this.note(call[0], call[1], isAdmin);
  }

  #replace({ method, params }: Input, isHeld: boolean): void {
    const target = targetOf(params);
    const addsUp = method === "body.force" && !params.key;
    const isAlike = (held: Input): boolean =>
      !addsUp && held.method === method && (held.params.key ?? "") === (params.key ?? "");
    this.#inputs = this.#inputs.filter((held) => !isAlike(held) || targetOf(held.params) !== target);
    // An input that isn't held still ends the one before it. If that gave a name where this gives an id, or the reverse,
    // it can't be found here. So a zero input is kept, to end it again after both have been sent.
    const mayHaveAlias = this.#inputs.some((held) => isAlike(held) && typeof targetOf(held.params) !== typeof target);
    if (!isHeld && !mayHaveAlias) return;
    this.#keep({ method, params: pick(params, ["body", "joint", "key", ...(isHeld ? HOLDING_KEYS : [])]) });
  }

  /** Holds one column of a `joint.drive`. Lists of joints that overlap come out right by being sent in order. */
  #replaceColumn(params: InputParams, column: "effort" | "speed", isHeld: boolean): void {
    const joints = [...(params.joints ?? [])];
    const isAlike = (held: Input): boolean => held.method === "joint.drive" && column in held.params;
    const hasSameJoints = (held: Input): boolean => JSON.stringify(held.params.joints) === JSON.stringify(joints);
    this.#inputs = this.#inputs.filter((held) => !isAlike(held) || !hasSameJoints(held));
    // An effort that isn't held still ends its joints' part of other lists, so zeros are kept to end it again.
    if (!isHeld && !this.#inputs.some(isAlike)) return;
    const numbers = Array.from(params[column] ?? [], (number) => (isHeld ? number : 0));
    this.#keep({ method: "joint.drive", params: { joints, [column]: numbers, ticks: isHeld ? 0 : 1 } });
  }

  #keep(input: Input): void {
    this.#inputs.push(input);
    if (this.#inputs.length > MAX_HELD_INPUTS) this.#inputs.shift();
  }
}
