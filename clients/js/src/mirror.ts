import { TumbleError } from "./errors.js";
import type { Entry, SnapshotNotice } from "./generated.js";
import { PackedDecoder } from "./packed.js";
import { Trail } from "./trail.js";
import { type Id, identityPose, type Pose, type Vec3 } from "./values.js";
import { WheelTrail } from "./wheels.js";

/** A body as the newest snapshot left it. The object lasts until the body leaves, and is updated in place. */
export interface MirroredBody extends Readonly<Entry>, Readonly<Pose> {
  /** Of the snapshot that last gave its pose or its wheels. */
  readonly tick: number;
  /** Absent for a body that comes packed. */
  readonly velocity?: Vec3;
  readonly angular_velocity?: Vec3;
  /** Interpolates, and never extrapolates. A teleport is a jump. Pass `out` to save an allocation. */
  poseAt(tick: number, out?: Pose): Pose;
  /** The same for one of its `wheels`, in the world. The axle is the X axis. */
  wheelPoseAt(wheel: number, tick: number, out?: Pose): Pose;
  /** Turns a pose that is drawn for the body into that of the wheel. */
  placeWheel(wheel: number, tick: number, pose: Pose): Pose;
}

class Body implements MirroredBody {
  shape = "";
  motion: Entry["motion"] = "dynamic";
  name?: string;
  owner?: string;
  data?: unknown;
  scale?: Vec3;
  surface_velocity?: Vec3;
  fluid?: boolean;
  wheels?: Entry["wheels"];
  joints?: Entry["joints"];
  tick = 0;
  readonly position: Pose["position"] = [0, 0, 0];
  readonly rotation: Pose["rotation"] = [0, 0, 0, 1];
  velocity?: Vec3;
  angular_velocity?: Vec3;
  readonly #trail = new Trail();
  #wheelTrails?: WheelTrail[];

  constructor(readonly id: number) {}

  poseAt(tick: number, out = identityPose()): Pose {
    return this.#trail.poseAt(tick, out);
  }

  wheelPoseAt(wheel: number, tick: number, out = identityPose()): Pose {
    return this.placeWheel(wheel, tick, this.poseAt(tick, out));
  }

  placeWheel(wheel: number, tick: number, pose: Pose): Pose {
    const trail = this.#wheelTrails?.[wheel];
    if (!trail || !this.wheels?.[wheel]) throw new RangeError(`body ${this.id} has no wheel ${wheel}`);
    return trail.place(this.wheels[wheel], tick, pose);
  }

  record(tick: number, stillUntil: number, jumped: boolean, turn?: Vec3): void {
    this.tick = tick;
    this.#trail.add(this, tick, stillUntil, jumped, turn);
  }

  recordWheels(numbers: readonly number[], tick: number, stillUntil: number, jumped: boolean): void {
    const wheels = this.wheels ?? [];
    this.tick = tick;
    if (numbers.length !== 3 * wheels.length) throw damaged(`body ${this.id} has another number of wheels`);
    if (this.#wheelTrails?.length !== wheels.length) this.#wheelTrails = wheels.map(() => new WheelTrail());
    for (const [i, trail] of this.#wheelTrails.entries())
      trail.add(numbers.slice(3 * i, 3 * i + 3), tick, stillUntil, jumped);
  }
}

/** What a snapshot did, besides moving bodies. */
export interface Changes {
  /** New, or with a changed entry. */
  entered: MirroredBody[];
  gone: MirroredBody[];
}

const damaged = (fault: string): TumbleError => new TumbleError("protocol", `a snapshot is damaged: ${fault}`);
const row = (column: readonly number[], i: number): Vec3 => [column[3 * i], column[3 * i + 1], column[3 * i + 2]];

/** The bodies in view, kept up from snapshots of either format. */
export class Mirror implements Iterable<MirroredBody> {
  /** Of the newest snapshot. */
  tick = 0;
  /** Every command up to this one has acted in the poses here. */
  seq = 0;
  /** Whether it holds all of its view. A large view comes in several snapshots. */
  complete = false;
  /** The match state, as `world.set` gave it. */
  data: unknown;
  readonly #bodies = new Map<number, Body>();
  readonly #named = new Map<string, Body>();
  #decoder = new PackedDecoder();

  get size(): number {
    return this.#bodies.size;
  }

  get(id: Id | undefined): MirroredBody | undefined {
    return typeof id === "string" ? this.#named.get(id) : this.#bodies.get(id ?? 0);
  }

  [Symbol.iterator](): IterableIterator<MirroredBody> {
    return this.#bodies.values();
  }

  /** Forgets every body, and returns them. */
  clear(): MirroredBody[] {
    const gone = [...this];
    this.#bodies.clear();
    this.#named.clear();
    this.#decoder = new PackedDecoder();
    this.tick = 0;
    this.data = undefined;
    this.complete = false;
    return gone;
  }

  apply(snapshot: SnapshotNotice): Changes {
    if (!Number.isInteger(snapshot.tick)) throw damaged("it has no tick");
    const gone = snapshot.reset ? this.clear() : [];
    for (const id of [...(snapshot.leave ?? []), ...(snapshot.removed ?? [])]) {
      const body = this.#bodies.get(id);
      if (!body) continue;
      this.#bodies.delete(id);
      this.#unname(body);
      gone.push(body);
    }
    const entered = (snapshot.enter ?? []).map((entry) => this.#enter(entry));
    this.#takePoses(snapshot);
    this.tick = snapshot.tick;
    this.seq = snapshot.seq;
    if ("data" in snapshot) this.data = snapshot.data ?? undefined;
    this.complete = !("more" in snapshot && snapshot.more);
    return { entered, gone };
  }

  #unname(body: Body): void {
    if (body.name !== undefined && this.#named.get(body.name) === body) this.#named.delete(body.name);
  }

  #enter({ id, shape, motion, name, owner, data, scale, surface_velocity, fluid, wheels, joints }: Entry): Body {
    const body = this.#bodies.get(id) ?? new Body(id);
    this.#unname(body);
    Object.assign(body, { shape, motion, name, owner, data, scale, surface_velocity, fluid, wheels, joints });
    this.#bodies.set(id, body);
    if (name !== undefined) this.#named.set(name, body);
    return body;
  }

  #takePoses(snapshot: SnapshotNotice): void {
    const teleported = new Set(snapshot.teleported);
    const turns = new Map(snapshot.spinning?.map(([id, x, y, z]): [number, Vec3] => [id, [x, y, z]]));
    const place = (id: number, position: readonly number[], rotation: readonly number[], index = 0): Body => {
      const body = this.#bodies.get(id);
      if (!body) throw damaged(`it places body ${id}, which has not entered`);
      for (let i = 0; i < 3; i++) body.position[i] = position[3 * index + i];
      for (let i = 0; i < 4; i++) body.rotation[i] = rotation[4 * index + i];
      body.velocity = body.angular_velocity = undefined;
      body.record(snapshot.tick, this.tick, teleported.has(id), turns.get(id));
      return body;
    };
    if (snapshot.packed) this.#decoder.decode(snapshot.packed, place);

    const { ids = [], position = [], rotation = [], velocity = [], angular_velocity = [] } = snapshot;
    const vectors = [position, velocity, angular_velocity];
    if (rotation.length !== 4 * ids.length || vectors.some((column) => column.length !== 3 * ids.length))
      throw damaged("its columns differ in length");
    ids.forEach((id, index) => {
      const body = place(id, position, rotation, index);
      body.velocity = row(velocity, index);
      body.angular_velocity = row(angular_velocity, index);
    });
    for (const [id, ...numbers] of snapshot.wheels ?? [])
      this.#bodies.get(id)?.recordWheels(numbers, snapshot.tick, this.tick, teleported.has(id));
  }
}
