import { Color, CylinderGeometry, Matrix4, Quaternion, Vector3 } from "three";
import type { Client, JointOutline, MirroredBody } from "tumble-client";
import { Batch, type Instance } from "../drawing/batch.js";
import type { Figures } from "../drawing/figures.js";
import type { View } from "../drawing/view.js";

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
  /** Those whose entries have joints. */
  readonly #jointed = new Set<MirroredBody>();
  #isStale = false;

  constructor(
    readonly client: Client,
    readonly view: View,
    readonly figures: Figures,
  ) {
    const geometry = new CylinderGeometry(1, 1, 1, 8).translate(0, 0.5, 0);
    this.#batch = new Batch(view.scene, { geometry, marking: "terrain" }, "solid");
    // Either end's shape may be the one that is new.
    client.on("enter", (body) => {
      const hadJoints = this.#jointed.delete(body);
      if (body.joints) this.#jointed.add(body);
      this.#isStale ||= hadJoints || this.#jointed.size > 0;
    });
    client.on("leave", (body) => {
      if (this.#jointed.delete(body)) this.#isStale = true;
    });
  }

  /** Where each rod ends, in the world. */
  get ends(): Vector3[] {
    return this.#struts.flatMap(({ to }) => this.#locate(to) ?? []);
  }

  draw(): void {
    if (this.#isStale && !this.figures.isLoading) {
      this.#isStale = false;
      this.#show(
        [...this.#jointed].flatMap(({ id, joints = [] }) => joints.flatMap((joint) => this.#strutsOf(id, joint))),
      );
    }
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

  #strutsOf(first: number, joint: JointOutline): [End, End][] {
    const end = (body: number | undefined, point: readonly number[]): End => ({
      body,
      point: new Vector3().fromArray(point),
    });
    const a = end(first, joint.local_anchor_a);
    const b = end(joint.b, joint.local_anchor_b);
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
