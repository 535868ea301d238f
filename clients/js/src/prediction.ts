import type { Client } from "./client.js";
import { encodeMessage } from "./encode.js";
import { Engine, type Time } from "./engine.js";
import { TumbleError } from "./errors.js";
import type { CommonParams, Predict, SnapshotNotice } from "./generated.js";
import type { MirroredBody } from "./mirror.js";
import { identityPose, type Pose, type Vec3 } from "./values.js";

export interface PredictOptions extends Predict {
  /** The WebAssembly module, or its URL. By default `tumble.wasm`, beside the library's own script. */
  module?: string | Uint8Array;
}

/** The player's own bodies and those near them, as they will be when its input reaches the server. */
export interface Prediction {
  /** The fractional tick that they are drawn at; 0 until the server has sent their state. */
  readonly tick: number;
  /** Brings it up to now. Call it once a frame, after sending input and before asking for poses. */
  advance(): void;
  /** Whether the body is predicted at present. */
  has(body: MirroredBody): boolean;
  /** The pose to draw for any body: predicted if it can be, and otherwise interpolated. */
  poseOf(body: MirroredBody, out?: Pose): Pose;
  /** The same for one of its `wheels`. The axle is the X axis. */
  wheelPoseOf(body: MirroredBody, wheel: number, out?: Pose): Pose;
  /** The predicted velocity, or else that of the last snapshot. */
  velocityOf(body: MirroredBody): Vec3 | undefined;
  /** Has the server send no more for it. Its poses are interpolated from then on. */
  stop(): Promise<void>;
}

/** What a predictor needs of its client that is not public. */
export interface PredictorOwner {
  time(): Time;
  /** Subscribes again, if it is subscribed, with or without `predict`. */
  resubscribe(predict?: Predict): Promise<void>;
  report(error: TumbleError): void;
}

export type ModuleReader = (url: string) => Promise<Uint8Array>;

export const fetchModule: ModuleReader = async (url) => {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} answered with status ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
};

const INPUT_METHODS = ["body.force", "body.impulse", "character.move", "vehicle.drive", "joint.drive"];

async function loadEngine(module: PredictOptions["module"], read: ModuleReader): Promise<Engine> {
  try {
    if (module instanceof Uint8Array) return await Engine.create(module);
    // Bundlers know this form, and copy the file.
    return await Engine.create(await read(module ?? new URL("./tumble.wasm", import.meta.url).href));
  } catch (error) {
    throw new TumbleError(
      "unavailable",
      `the WebAssembly module can't be loaded: ${(error as Error).message}`,
      "predict",
    );
  }
}

/** A client's prediction, which is idle until it is started. */
export class Predictor implements Prediction {
  tick = 0;
  readonly #client: Client;
  readonly #owner: PredictorOwner;
  #engine?: Engine;
  #params?: Predict;
  /** Counts starts and stops, so that one that is overtaken while it waits gives way. */
  #changes = 0;
  #renderTick = 0;
  /** The bodies whose poses the engine has a say in. */
  #ids = new Set<number>();

  constructor(client: Client, owner: PredictorOwner) {
    this.#client = client;
    this.#owner = owner;
  }

  async start({ module, ...params }: PredictOptions, read: ModuleReader): Promise<Prediction> {
    const change = ++this.#changes;
    const engine = this.#engine ?? (await loadEngine(module, read));
    if (change !== this.#changes) return this;
    const former = this.#params;
    this.#engine = engine;
    this.#params = params;
    try {
      await this.#owner.resubscribe(params);
    } catch (error) {
      if (change === this.#changes) this.#params = former;
      if (!this.#params) this.#dropEngine();
      throw error;
    }
    return this;
  }

  async stop(): Promise<void> {
    this.#changes++;
    if (!this.#params) return;
    this.#params = undefined;
    this.#dropEngine();
    await this.#owner.resubscribe();
  }

  advance(): void {
    this.#renderTick = this.#client.renderTick();
    this.#use((engine) => {
      this.tick = engine.advance(this.#owner.time(), this.#renderTick);
      this.#ids = new Set(engine.bodies());
    });
  }

  has(body: MirroredBody): boolean {
    return this.#engine?.velocity(body.id) !== undefined;
  }

  poseOf(body: MirroredBody, out = identityPose()): Pose {
    body.poseAt(this.#renderTick, out);
    if (this.#ids.has(body.id)) this.#engine?.pose(body.id, out);
    return out;
  }

  wheelPoseOf(body: MirroredBody, wheel: number, out = identityPose()): Pose {
    this.poseOf(body, out);
    const isPredicted = Number.isInteger(wheel) && this.#engine?.wheelPose(body.id, wheel, out);
    return isPredicted ? out : body.placeWheel(wheel, this.#renderTick, out);
  }

  velocityOf(body: MirroredBody): Vec3 | undefined {
    return this.#engine?.velocity(body.id) ?? body.velocity;
  }

  /** The subscription has ended. */
  clear(): void {
    this.tick = 0;
    this.#use((engine) => engine.clear());
  }

  takeSnapshot({ reset, teleported, prediction }: SnapshotNotice): void {
    this.#use((engine) => {
      engine.takeSnapshot({ reset, teleported, prediction });
      this.#fetchShapes(engine);
    });
  }

  /**
   * Gives the params to send in place of these. A subscription gets `predict`. An input is applied here, and gets its
   * `predicted_tick` and, if it lacks one, this `seq`.
   */
  amend<P extends CommonParams>(method: string, params: P, seq: number): P {
    if (!this.#engine) return params;
    if (method === "subscribe" && (params as { bodies?: boolean }).bodies !== false)
      return { ...params, predict: this.#params };
    const { calls } = params as { calls?: [string, CommonParams][] };
    if (method === "batch" && Array.isArray(calls)) {
      const amendCall = ([name, inner]: [string, CommonParams]) => [name, this.amend(name, inner ?? {}, seq)];
      return { ...params, calls: calls.map((call) => (call?.[0] === "subscribe" ? amendCall(call) : call)) };
    }
    if (!INPUT_METHODS.includes(method)) return params;

    const numbered = { ...params, seq: params.seq ?? seq };
    let encoded: Uint8Array;
    try {
      encoded = encodeMessage(params);
    } catch {
      return params; // sending it will say why
    }
    const predicted_tick = this.#use((engine) => engine.takeInput(this.#owner.time(), method, encoded, numbered.seq));
    return predicted_tick ? { ...numbered, predicted_tick } : numbered;
  }

  #fetchShapes(engine: Engine): void {
    for (let name = engine.nextWantedShape(); name !== undefined; name = engine.nextWantedShape()) {
      const wanted = name;
      const take = (cooked?: Uint8Array): void =>
        this.#use((present) => {
          present.takeShape(wanted, cooked);
          this.#fetchShapes(present);
        });
      this.#client.shape.cooked({ name }).then(
        ({ cooked }) => take(cooked),
        () => take(),
      );
    }
  }

  #dropEngine(): void {
    this.#engine = undefined;
    this.tick = 0;
  }

  /** After a fault the client goes on by interpolation. A trap leaves the engine's memory in doubt, so that is dropped. */
  #use<T>(work: (engine: Engine) => T): T | undefined {
    try {
      return this.#engine && work(this.#engine);
    } catch (error) {
      if (!(error instanceof TumbleError)) this.#dropEngine();
      const code = error instanceof TumbleError ? error.code : "limit";
      this.#owner.report(new TumbleError(code, `prediction has stopped: ${(error as Error).message}`, "predict"));
      return undefined;
    }
  }
}
