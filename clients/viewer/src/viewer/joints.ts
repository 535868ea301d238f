import { Color, CylinderGeometry, Matrix4, Quaternion, Vector3 } from "three";
import type { Client, JointInfoResult } from "tumble-client";
import { Batch, type Instance } from "../drawing/batch.js";
import type { Figures } from "../drawing/figures.js";
import type { View } from "../drawing/view.js";
import { shrug } from "./dom.js";

/** The protocol has no list of joints, but their ids count from 1. The search gives up at this one. */
const MAX_ID = 4096;
const READS = 32;
const STEEL = new Color("#3a4356");
const UP = new Vector3(0, 1, 0);

/** A point of a body, or of the world. */
interface End {
  body?: number;
  point: Vector3;
}

interface Strut {
  from: End;
  to: End;
  instance: Instance;
}

/** Draws a rod for each distance joint, and from a body to any anchor that lies outside it. */
export class Joints {
  readonly #batch: Batch;
  #struts: Strut[] = [];
  /** How many joints the world had at the last search. */
  #count?: number;
  #ids: number[] = [];
  #checked = 0;

  constructor(
    readonly client: Client,
    readonly view: View,
    readonly figures: Figures,
  ) {
    const geometry = new CylinderGeometry(1, 1, 1, 8).translate(0, 0.5, 0);
    this.#batch = new Batch(view.scene, { geometry, marking: "terrain" }, "solid");
    client.on("snapshot", ({ reset }) => {
      if (!reset) return;
      this.#count = undefined;
      this.#show([]);
    });
  }

  /** Where each rod ends, in the world. */
  get ends(): Vector3[] {
    return this.#struts.flatMap(({ to }) => this.#locate(to) ?? []);
  }

  async search(count: number): Promise<void> {
    if (this.figures.isLoading || (count === this.#count && !(await this.#hasLostOne()))) return;
    this.#count = count;
    const found: JointInfoResult[] = [];
    for (let first = 1; found.length < count && first < MAX_ID; first += READS) {
      const reads = Array.from({ length: READS }, (_, i) => this.client.joint.info({ joint: first + i }).catch(shrug));
      for (const joint of await Promise.all(reads)) if (joint) found.push(joint);
      if (this.#count !== count) return;
    }
    this.#ids = found.map(({ id }) => id);
    this.#show(found.flatMap((joint) => this.#strutsOf(joint)));
  }

  /** A joint may have been replaced by another, which leaves the count as it was. This checks some of them each time. */
  async #hasLostOne(): Promise<boolean> {
    if (this.#checked >= this.#ids.length) this.#checked = 0;
    const ids = this.#ids.slice(this.#checked, this.#checked + READS);
    this.#checked += READS;
    const infos = await Promise.all(ids.map((joint) => this.client.joint.info({ joint }).catch(shrug)));
    return infos.includes(undefined);
  }

  draw(): void {
    const matrix = new Matrix4();
    for (const { from, to, instance } of this.#struts) {
      const [start, end] = [this.#locate(from), this.#locate(to)];
      const along = start && end ? end.sub(start) : new Vector3();
      const radius = (this.figures.get(from.body)?.model?.radius ?? 0) / 28;
      const width = Math.max(Math.min(radius, along.length() / 40), this.view.distance / 1500);
      const size = new Vector3(width, along.length(), width);
      const turn = new Quaternion().setFromUnitVectors(UP, along.normalize());
      this.#batch.place(
        instance,
        start && size.y ? matrix.compose(start.sub(this.view.origin), turn, size) : matrix.makeScale(0, 0, 0),
      );
    }
  }

  #locate({ body, point }: End): Vector3 | undefined {
    return body === undefined ? point.clone() : this.figures.get(body)?.toWorld(point);
  }

  #strutsOf(joint: JointInfoResult): [End, End][] {
    const end = (body: number | undefined, point: readonly number[] = [0, 0, 0]): End => ({
      body,
      point: new Vector3().fromArray(point),
    });
    const a = end(joint.a as number, joint.local_anchor_a);
    const b = end(joint.b as number | undefined, joint.b ? joint.local_anchor_b : (joint.anchor_b ?? joint.anchor));
    const struts: [End, End][] = joint.type === "distance" ? [[a, b]] : [];
    for (const anchor of [a, b]) {
      const figure = this.figures.get(anchor.body);
      if (!figure?.model || figure.body.motion === "static") continue;
      const { bounds, radius } = figure.model;
      if (bounds.distanceToPoint(anchor.point) > radius / 20)
        struts.push([end(anchor.body, bounds.getCenter(new Vector3()).toArray()), anchor]);
    }
    return struts;
  }

  #show(struts: [End, End][]): void {
    for (const { instance } of this.#struts) this.#batch.remove(instance);
    this.#struts = struts.map(([from, to]) => ({ from, to, instance: this.#batch.add() }));
    for (const { instance } of this.#struts) this.#batch.paint(instance, STEEL);
    this.view.invalidate();
  }
}
