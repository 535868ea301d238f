import { Matrix4, Vector3 } from "three";
import { type Client, identityPose, type MirroredBody } from "tumble-client";
import { Batches } from "./batch.js";
import { Belt } from "./belt.js";
import { Figure } from "./figure.js";
import { Library } from "./library.js";
import { scaledModel } from "./models.js";
import type { View } from "./view.js";

/** After a reset the last picture stays for up to this long, so that the world doesn't blink while shapes load. */
const HOLD_MS = 400;

const bodyMatrix = new Matrix4();
const pieceMatrix = new Matrix4();
const place = new Vector3();
const pose = identityPose();

/** Draws a client's mirror. A body that doesn't move costs nothing in a frame. */
export class Figures implements Iterable<Figure> {
  /** Those that may still move at the render tick. */
  readonly moving = new Set<Figure>();
  readonly planes = new Set<Figure>();
  readonly #all = new Map<number, Figure>();
  readonly #conveyors = new Set<Figure>();
  readonly #batches: Batches;
  readonly #library: Library<Figure>;
  readonly #origin = new Vector3();
  #resetAtMs = 0;
  #tick = 0;

  constructor(
    readonly client: Client,
    readonly view: View,
  ) {
    this.#batches = new Batches(view.scene);
    this.#library = new Library(client, (figure, model) => {
      figure.model = scaledModel(model, figure.scale);
      if (model.type === "plane") this.planes.add(figure);
      this.restyle(figure);
    });
    client.on("enter", (body) => this.#enter(body));
    client.on("leave", (body) => this.#leave(body.id));
    client.on("snapshot", ({ tick, reset }) => {
      if (reset) this.#resetAtMs = performance.now();
      for (const figure of this) if (figure.body.tick === tick) this.#stir(figure);
    });
  }

  [Symbol.iterator](): IterableIterator<Figure> {
    return this.#all.values();
  }

  get(id: number | undefined): Figure | undefined {
    return this.#all.get(id ?? 0);
  }

  has(figure: Figure): boolean {
    return this.#all.get(figure.body.id) === figure;
  }

  get isLoading(): boolean {
    return this.#library.isLoading;
  }

  /** Whether to skip this frame. */
  get isHeld(): boolean {
    return this.isLoading && performance.now() - this.#resetAtMs < HOLD_MS;
  }

  /** Moves each figure to where its body was at this tick. */
  advance(tick: number): void {
    const hasTimePassed = tick !== this.#tick;
    this.#tick = tick;
    if (hasTimePassed) for (const figure of this.#conveyors) this.#runBelt(figure);
    for (const figure of this.moving) {
      figure.body.poseAt(tick, pose);
      figure.position.fromArray(pose.position);
      figure.rotation.fromArray(pose.rotation);
      this.place(figure);
      if (tick >= figure.body.tick) this.moving.delete(figure);
    }
  }

  /** Call it when the camera has moved. */
  followCamera(): void {
    const hasNewOrigin = !this.#origin.equals(this.view.origin);
    this.#origin.copy(this.view.origin);
    for (const figure of hasNewOrigin ? this : this.planes) this.place(figure);
  }

  /** Call it after changing a figure's position or rotation. */
  place(figure: Figure): void {
    const { position, model, instances } = figure;
    const origin = this.#origin;
    if (!model) return;
    figure.matrix(bodyMatrix).setPosition(position.x - origin.x, position.y - origin.y, position.z - origin.z);
    if (model.type === "plane") {
      // It has no end, so draw the part that the camera can see.
      const { x, z } = figure.toLocal(this.view.target);
      const reach = 1.4 * this.view.horizon;
      bodyMatrix.multiply(pieceMatrix.makeScale(reach, 1, reach).setPosition(x, 0, z));
    }
    for (let i = 0; i < instances.length; i++)
      instances[i].batch.place(instances[i], pieceMatrix.multiplyMatrices(bodyMatrix, model.pieces[i].matrix));
    if (figure.body.surface_velocity) this.#runBelt(figure);
    this.view.invalidate();
  }

  /** Call it after changing anything that a figure's look or colour depends on. */
  restyle(figure: Figure): void {
    const { look, color, model } = figure;
    if (!model || !this.has(figure)) return;
    if (figure.instances[0]?.batch.look !== look) {
      this.#erase(figure);
      figure.instances = model.pieces.map(({ form }) => this.#batches.add(form, look));
      this.place(figure);
    }
    if (look instanceof Belt) this.#conveyors.add(figure);
    else this.#conveyors.delete(figure);
    for (const instance of figure.instances) instance.batch.paint(instance, color);
    this.view.invalidate();
  }

  #runBelt({ body, look, model, position, rotation }: Figure): void {
    if (!(look instanceof Belt) || !body.surface_velocity || !model) return;
    const seconds = this.#tick / (this.client.settings?.tick_rate ?? 60);
    look.run(body.surface_velocity, place.subVectors(position, this.#origin), rotation, model.radius, seconds);
    this.view.invalidate();
  }

  #stir(figure: Figure): void {
    this.moving.add(figure);
    if (!figure.isAsleep) return;
    figure.isAsleep = false;
    this.restyle(figure);
  }

  #enter(body: MirroredBody): void {
    const known = this.#all.get(body.id);
    if (known?.shape === body.shape && String(known.scale) === String(body.scale)) {
      this.restyle(known);
      return;
    }
    this.#leave(body.id);
    const figure = new Figure(body);
    this.#all.set(body.id, figure);
    this.#library.borrow(figure.shape, figure);
  }

  #leave(id: number): void {
    const figure = this.#all.get(id);
    if (!figure) return;
    this.#erase(figure);
    this.#library.giveBack(figure.shape, figure);
    this.#all.delete(id);
    this.planes.delete(figure);
    this.#conveyors.delete(figure);
    this.moving.delete(figure);
  }

  #erase(figure: Figure): void {
    for (const instance of figure.instances) this.#batches.remove(instance);
    figure.instances = [];
    this.view.invalidate();
  }
}
