import { DoubleSide, Matrix4, Mesh, MeshBasicMaterial, Plane, type Ray, Raycaster, Vector2, Vector3 } from "three";
import type { Figure } from "../drawing/figure.js";
import { isSeeThrough } from "../drawing/materials.js";
import type { View } from "../drawing/view.js";

export interface Pick {
  figure: Figure;
  point: Vector3;
  distance: number;
}

const caster = new Raycaster();
const probe = new Mesh(undefined, new MeshBasicMaterial({ side: DoubleSide }));
const bodyMatrix = new Matrix4();

/** Through a point of the page. */
export function rayThrough(view: View, { x, y }: { x: number; y: number }): Ray {
  const box = view.canvas.getBoundingClientRect();
  caster.setFromCamera(
    new Vector2((2 * (x - box.left)) / box.width - 1, 1 - (2 * (y - box.top)) / box.height),
    view.camera,
  );
  return caster.ray.clone();
}

/** Infinity for a miss. */
function distanceTo(figure: Figure, ray: Ray): number {
  const { model, position } = figure;
  let nearest = Number.POSITIVE_INFINITY;
  if (model?.type === "plane") {
    const normal = new Vector3(0, 1, 0).applyQuaternion(figure.rotation);
    return ray.distanceToPlane(new Plane().setFromNormalAndCoplanarPoint(normal, position)) ?? nearest;
  }
  if (!model || ray.distanceSqToPoint(position) > model.radius ** 2) return nearest;
  caster.ray.copy(ray);
  figure.matrix(bodyMatrix);
  for (const { form, matrix } of model.pieces) {
    probe.geometry = form.geometry;
    probe.matrixWorld.multiplyMatrices(bodyMatrix, matrix);
    nearest = Math.min(nearest, caster.intersectObject(probe, false)[0]?.distance ?? nearest);
  }
  return nearest;
}

/** The first figure along the ray as it is drawn, which is a little behind the server. It sees through ghosts and fluids. */
export function pick(figures: Iterable<Figure>, ray: Ray): Pick | undefined {
  let best: Figure | undefined;
  let nearest = Number.POSITIVE_INFINITY;
  for (const figure of figures) {
    const distance = isSeeThrough(figure.look) ? nearest : distanceTo(figure, ray);
    if (distance < nearest) [best, nearest] = [figure, distance];
  }
  return best && { figure: best, distance: nearest, point: ray.at(nearest, new Vector3()) };
}
