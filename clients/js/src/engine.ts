// The physics and the predictor, as WebAssembly. clients/wasm/exports.c is the other side of these calls, and
// clients/predictor/predictor.h says what each does.
import { encodeMessage } from "./encode.js";
import { TumbleError } from "./errors.js";
import type { Pose, Vec3 } from "./values.js";

/** The time in seconds, the server's tick when a command that is sent now arrives, and ticks a second. */
export type Time = readonly [nowS: number, arrivalTick: number, rate: number];

type Address = number;

interface Exports {
  memory: WebAssembly.Memory;
  _initialize(): void;
  malloc(size: number): Address;
  free(address: Address): void;
  start(): Address;
  clear(): void;
  takeSnapshot(snapshot: Address): Address;
  nextWantedShape(): Address;
  takeShape(name: Address, cooked: Address, size: number): Address;
  takeInput(nowS: number, arrivalTick: number, rate: number, method: Address, params: Address, seq: number): number;
  advance(nowS: number, arrivalTick: number, rate: number, renderTick: number): number;
  bodies(): Address;
  has(id: number): number;
  pose(id: number): void;
  wheelPose(id: number, wheel: number): number;
}

const POSE_NUMBERS = 7;
const WASI_BAD_FILE = 8;
/** The C library wants files only to report that memory has run out, just before it traps. */
const IMPORTS = {
  wasi_snapshot_preview1: {
    fd_close: () => WASI_BAD_FILE,
    fd_seek: () => WASI_BAD_FILE,
    fd_write: () => WASI_BAD_FILE,
  },
};

const cString = (text: string): Uint8Array => new TextEncoder().encode(`${text}\0`);

export class Engine {
  readonly #exports: Exports;
  readonly #numbersAt: Address;
  #numbersView = new Float64Array(0);

  private constructor(instance: WebAssembly.Instance) {
    this.#exports = instance.exports as unknown as Exports;
    this.#exports._initialize();
    this.#numbersAt = this.#exports.start() >>> 0;
  }

  static async create(module: Uint8Array): Promise<Engine> {
    if (!module.length)
      throw new Error("the package was built without it; give `module` the /tumble.wasm of the server's viewer");
    return new Engine((await WebAssembly.instantiate(module as Uint8Array<ArrayBuffer>, IMPORTS)).instance);
  }

  clear(): void {
    this.#exports.clear();
  }

  takeSnapshot(snapshot: object): void {
    this.#check(this.#lend([encodeMessage(snapshot)], this.#exports.takeSnapshot));
  }

  nextWantedShape(): string | undefined {
    return this.#textAt(this.#exports.nextWantedShape());
  }

  takeShape(name: string, cooked?: Uint8Array): void {
    const values = cooked ? [cString(name), cooked] : [cString(name)];
    this.#check(this.#lend(values, (text, data = 0) => this.#exports.takeShape(text, data, cooked?.length ?? 0)));
  }

  takeInput(time: Time, method: string, params: Uint8Array, seq: number): number {
    return this.#lend([cString(method), params], (name, map) => this.#exports.takeInput(...time, name, map, seq));
  }

  advance(time: Time, renderTick: number): number {
    return this.#exports.advance(...time, renderTick);
  }

  /** It lasts until the next call. */
  bodies(): Uint32Array {
    const address = this.#exports.bodies() >>> 0;
    return new Uint32Array(this.#exports.memory.buffer, address, this.#numbers[0]);
  }

  /** Undefined unless the body is predicted. */
  velocity(id: number): Vec3 | undefined {
    return this.#exports.has(id) ? [this.#numbers[0], this.#numbers[1], this.#numbers[2]] : undefined;
  }

  pose(id: number, pose: Pose): void {
    this.#writePose(pose);
    this.#exports.pose(id);
    this.#readPose(pose);
  }

  wheelPose(id: number, wheel: number, pose: Pose): boolean {
    this.#writePose(pose);
    const isPredicted = Boolean(this.#exports.wheelPose(id, wheel));
    this.#readPose(pose);
    return isPredicted;
  }

  /** A view is emptied whenever the memory grows. */
  get #numbers(): Float64Array {
    if (!this.#numbersView.length)
      this.#numbersView = new Float64Array(this.#exports.memory.buffer, this.#numbersAt, POSE_NUMBERS);
    return this.#numbersView;
  }

  #writePose({ position, rotation }: Pose): void {
    this.#numbers.set(position);
    this.#numbers.set(rotation, 3);
  }

  #readPose({ position, rotation }: Pose): void {
    const numbers = this.#numbers;
    for (let i = 0; i < 3; i++) position[i] = numbers[i];
    for (let i = 0; i < 4; i++) rotation[i] = numbers[3 + i];
  }

  /** Copies the values into the module's memory for the length of a call. */
  #lend<T>(values: Uint8Array[], call: (...addresses: Address[]) => T): T {
    const addresses = values.map((bytes) => {
      const address = this.#exports.malloc(bytes.length + 1) >>> 0;
      if (!address) throw new TumbleError("limit", "the predictor is out of memory");
      new Uint8Array(this.#exports.memory.buffer).set(bytes, address);
      return address;
    });
    const result = call(...addresses);
    for (const address of addresses) this.#exports.free(address);
    return result;
  }

  #textAt(address: Address): string | undefined {
    if (!address) return undefined;
    const bytes = new Uint8Array(this.#exports.memory.buffer, address >>> 0);
    return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
  }

  #check(message: Address): void {
    if (message) throw new TumbleError("protocol", this.#textAt(message) ?? "");
  }
}
