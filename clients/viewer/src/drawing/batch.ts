import {
  type Color,
  DynamicDrawUsage,
  InstancedBufferAttribute,
  InstancedMesh,
  type Material,
  type Matrix4,
  type Scene,
} from "three";
import { Belt } from "./belt.js";
import { isSeeThrough, type Look, materialFor } from "./materials.js";
import type { Form } from "./models.js";

/** Past this many instances, round things get fewer triangles. */
const CROWD = 1500;

export interface Instance {
  readonly batch: Batch;
  index: number;
}

/** All the pieces of one form and look, drawn in one call. */
export class Batch {
  readonly #instances: Instance[] = [];
  readonly #material: Material;
  #mesh: InstancedMesh;

  constructor(
    readonly scene: Scene,
    readonly form: Form,
    readonly look: Look,
  ) {
    this.#material = materialFor(form.marking, look);
    this.#mesh = this.#newMesh(4);
  }

  get count(): number {
    return this.#instances.length;
  }

  add(): Instance {
    const old = this.#mesh;
    if (this.count === old.instanceMatrix.count) {
      this.#mesh = this.#newMesh(2 * this.count);
      this.#mesh.instanceMatrix.array.set(old.instanceMatrix.array);
      this.#colors.array.set(old.instanceColor?.array ?? []);
      old.removeFromParent().dispose();
    }
    const instance = { batch: this, index: this.count };
    this.#instances.push(instance);
    this.#recount();
    return instance;
  }

  /** The last instance takes its place. */
  remove({ index }: Instance): void {
    const last = this.#instances[this.count - 1];
    for (const column of [this.#mesh.instanceMatrix, this.#colors]) {
      column.copyAt(index, column, last.index);
      column.needsUpdate = true;
    }
    last.index = index;
    this.#instances[index] = last;
    this.#instances.pop();
    this.#recount();
  }

  place({ index }: Instance, matrix: Matrix4): void {
    this.#mesh.setMatrixAt(index, matrix);
    this.#mesh.instanceMatrix.needsUpdate = true;
  }

  paint({ index }: Instance, color: Color): void {
    this.#mesh.setColorAt(index, color);
    this.#colors.needsUpdate = true;
  }

  dispose(): void {
    this.#mesh.removeFromParent().dispose();
    if (this.look instanceof Belt) this.#material.dispose();
  }

  get #colors(): InstancedBufferAttribute {
    return this.#mesh.instanceColor as InstancedBufferAttribute;
  }

  #recount(): void {
    this.#mesh.count = this.count;
    this.#mesh.geometry = (this.count > CROWD && this.form.coarse) || this.form.geometry;
  }

  #newMesh(capacity: number): InstancedMesh {
    const { form, look } = this;
    const mesh = new InstancedMesh(form.geometry, this.#material, capacity);
    mesh.instanceMatrix.setUsage(DynamicDrawUsage);
    mesh.instanceColor = new InstancedBufferAttribute(new Float32Array(3 * capacity), 3);
    mesh.count = 0;
    mesh.frustumCulled = false; // its bounds would need finding again in every frame
    mesh.receiveShadow = look !== "ghost";
    mesh.castShadow = !isSeeThrough(look) && form.marking !== "plain";
    this.scene.add(mesh);
    return mesh;
  }
}

/** Makes batches as they are needed, and frees the GPU's copy of a form once nothing uses it. */
export class Batches {
  readonly #byForm = new Map<Form, Map<Look, Batch>>();

  constructor(readonly scene: Scene) {}

  add(form: Form, look: Look): Instance {
    const looks = this.#byForm.get(form) ?? new Map<Look, Batch>();
    const batch = looks.get(look) ?? new Batch(this.scene, form, look);
    this.#byForm.set(form, looks.set(look, batch));
    return batch.add();
  }

  remove(instance: Instance): void {
    const { batch } = instance;
    batch.remove(instance);
    if (batch.count) return;
    batch.dispose();
    const looks = this.#byForm.get(batch.form);
    looks?.delete(batch.look);
    if (looks?.size) return;
    this.#byForm.delete(batch.form);
    batch.form.geometry.dispose();
    batch.form.coarse?.dispose();
  }
}
