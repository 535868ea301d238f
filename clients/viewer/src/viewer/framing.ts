import { Box3, Frustum, MathUtils, Matrix4, type PerspectiveCamera, Ray, Sphere, Vector3 } from "three";
import type { Figure } from "../drawing/figure.js";
import type { Figures } from "../drawing/figures.js";
import type { View } from "../drawing/view.js";

const FIRST_VIEW = new Vector3(0.42, 0.56, 1).normalize();
const EMPTY_STAGE = new Box3(new Vector3(-5, 0, -5), new Vector3(5, 2, 5));
/** The share of bodies at each end of an axis that may be left out: some fall off the world. */
const STRAYS = 0.02;
/** A body is a stray too if it is this many times as far from the middle as three in four are. */
const STRAY_DISTANCE = 5;
/** Scenery that is this many times a usual body's size is where the bodies belong. */
const ARENA = 8;
/** Scenery is framed with the bodies unless it is this many times their size. */
const BACKDROP = 3;
/** A world of up to this many is shown whole. */
const FEW_BODIES = 50;
/** Of the way from the middle of the view to its side. */
const EDGE = 0.6;

function boxOf(figure: Figure): Box3 {
  const box = new Box3().copy(figure.model?.bounds ?? new Box3());
  // A body that may tumble needs room for any attitude.
  if (figure.body.motion !== "dynamic") return box.applyMatrix4(figure.matrix());
  return box.getBoundingSphere(new Sphere()).applyMatrix4(figure.matrix()).getBoundingBox(box);
}

function boundsOfMost(boxes: Box3[]): Box3 {
  const strays = Math.floor(STRAYS * boxes.length);
  const bounds = new Box3();
  for (const axis of ["x", "y", "z"] as const) {
    bounds.min[axis] = Float64Array.from(boxes, ({ min }) => min[axis]).sort()[strays];
    bounds.max[axis] = Float64Array.from(boxes, ({ max }) => max[axis]).sort()[boxes.length - 1 - strays];
  }
  return bounds;
}

const sizeOf = (box: Box3): number => box.getSize(new Vector3()).length();
const quantile = (values: number[], share: number): number =>
  Float64Array.from(values).sort()[Math.floor(share * (values.length - 1))];

/** Leaves out the bodies that have been flung far from the arena, if there is one, or from the rest. */
function withoutStrays(bodies: Box3[], scenery: Box3[]): Box3[] {
  const size = quantile(bodies.map(sizeOf), 0.5);
  const arena = scenery.reduce((all, box) => all.union(box), new Box3());
  const inArena = bodies.filter((box) => arena.distanceToPoint(box.getCenter(new Vector3())) < sizeOf(arena) / 2);
  const kept = sizeOf(arena) > ARENA * size && inArena.length ? inArena : bodies;

  const centers = kept.map((box) => box.getCenter(new Vector3()));
  const middle = new Vector3().fromArray(
    [0, 1, 2].map((axis) =>
      quantile(
        centers.map((center) => center.getComponent(axis)),
        0.5,
      ),
    ),
  );
  const distances = centers.map((center) => center.distanceTo(middle));
  const reach = STRAY_DISTANCE * (quantile(distances, 0.75) + 4 * size);
  return kept.filter((box, i) => distances[i] - sizeOf(box) < reach);
}

/** The bodies that move and the ground below them; and those with the scenery about them. */
function subjectOf(figures: Figure[]): { core: Box3; setting: Box3 } {
  const solid = figures.filter(({ model }) => model?.pieces.length && model.type !== "plane");
  const movable = solid.filter(({ body }) => body.motion !== "static");
  const scenery = solid.filter(({ body }) => body.motion === "static").map(boxOf);
  const subjects = movable.length ? withoutStrays(movable.map(boxOf), scenery) : scenery;
  const core = subjects.length ? boundsOfMost(subjects) : EMPTY_STAGE.clone();
  const reach = BACKDROP * core.getSize(new Vector3()).length();
  const center = core.getCenter(new Vector3());
  const setting = core.clone();
  for (const figure of figures) {
    if (figure.body.motion !== "static") continue;
    const box = boxOf(figure);
    const isBackdrop = figure.model?.type === "plane" || box.getSize(new Vector3()).length() > reach;
    if (!isBackdrop && box.distanceToPoint(center) < reach / 2) setting.union(box);
    const drop = center.y - box.max.y;
    if (isBackdrop && drop > 0 && drop < reach) core.expandByPoint(center.clone().setY(box.max.y));
  }
  return { core, setting: setting.union(core) };
}

/** How far from its middle, towards `back`, the camera just sees all of a box. */
function fit({ fov, aspect }: PerspectiveCamera, bounds: Box3, back: Vector3): number {
  const right = new Vector3(0, 1, 0).cross(back).normalize();
  const up = back.clone().cross(right);
  const { x, y, z } = bounds.getSize(new Vector3()).divideScalar(2);
  const distances = [0, 1, 2, 3, 4, 5, 6, 7].map((i) => {
    const corner = new Vector3(i & 1 ? x : -x, i & 2 ? y : -y, i & 4 ? z : -z);
    const aside = Math.max(Math.abs(corner.dot(right)) / aspect, Math.abs(corner.dot(up)));
    return corner.dot(back) + aside / Math.tan(MathUtils.degToRad(fov / 2));
  });
  return Math.max(...distances);
}

/**
 * Puts one figure in view, from `room` times the distance at which it would fill it; or else all the bodies and as much
 * of their setting as leaves them large.
 */
export function frame(view: View, figures: Figures, only?: Figure, room = 2): void {
  const { camera, target } = view;
  if (only?.model && only.model.type !== "plane") {
    const back = camera.position.clone().sub(target).normalize();
    const bounds = boxOf(only);
    camera.position.copy(bounds.getCenter(target)).addScaledVector(back, room * fit(camera, bounds, back));
    return;
  }
  const { core, setting } = subjectOf([...figures]);
  const [near, far] = [core, setting].map((bounds) => fit(camera, bounds, FIRST_VIEW));
  view.extent = setting.getSize(new Vector3()).length() / 2;
  const middle = core.getCenter(new Vector3());
  const isCrowd = [...figures].length > FEW_BODIES;
  setting.getCenter(target).lerp(middle, isCrowd ? 0.4 : 0);
  target.y = Math.min(target.y, middle.y); // things fall, so tall walls don't raise it
  camera.position
    .copy(target)
    .addScaledVector(FIRST_VIEW, Math.max(1.25 * near, isCrowd ? 0.95 * Math.sqrt(near * far) : 1.2 * far));
}

/** Whether the camera sees any body but the endless ground, or there is none to see. */
export function isInView({ camera, horizon }: View, figures: Figures): boolean {
  const sight = new Frustum().setFromProjectionMatrix(
    camera.projectionMatrix.clone().multiply(camera.matrixWorldInverse),
  );
  const solid = [...figures].filter(({ model }) => model && model.type !== "plane");
  const isSeen = (box: Box3): boolean => sight.intersectsBox(box) && box.distanceToPoint(camera.position) < horizon;
  return !solid.length || solid.some((figure) => isSeen(boxOf(figure)));
}

/** The largest body that moves, if the few that do keep together as a vehicle's parts would, and are leaving the view. */
export function runaway({ camera }: View, figures: Figures): Figure | undefined {
  const movable: Figure[] = [];
  for (const figure of figures)
    if (figure.body.motion === "dynamic" && movable.push(figure) > FEW_BODIES) return undefined;
  const isNearEdge = ({ position }: Figure): boolean => {
    const { x, z } = position.clone().project(camera);
    return Math.abs(x) > EDGE || z > 1;
  };
  const largest = movable.sort((a, b) => (b.model?.radius ?? 0) - (a.model?.radius ?? 0))[0];
  const reach = 4 * (largest?.model?.radius ?? 0);
  const isOneThing =
    movable.length > 1 && movable.every(({ position }) => position.distanceTo(largest.position) < reach);
  return isOneThing && isNearEdge(largest) ? largest : undefined;
}

/** Moves the camera with a figure, keeping its angle and distance. */
export function follow({ camera, target }: View, figure: Figure): void {
  const middle = figure.toWorld(figure.model?.bounds.getCenter(new Vector3()) ?? new Vector3());
  camera.position.add(middle).sub(target);
  target.copy(middle);
}

/** Whether this is a tall box of scenery whose side comes between the camera and what it looks at. */
function isInTheWay(figure: Figure, view: View, sights: Vector3[]): boolean {
  const { model, body } = figure;
  if (body.motion !== "static" || model?.type !== "box" || model.radius < view.distance / 6) return false;
  const box = boxOf(figure);
  if (box.max.y < view.target.y) return false;
  const toLocal = new Matrix4().copy(figure.matrix()).invert();
  return sights.some((sight) => {
    const ray = new Ray(view.camera.position.clone()).lookAt(sight).applyMatrix4(toLocal);
    const hit = ray.intersectBox(model.bounds, new Vector3());
    return hit !== null && hit.distanceTo(ray.origin) < 0.85 * view.distance;
  });
}

/** Makes ghosts of the walls that would hide the view. */
export function seeThroughWalls(view: View, figures: Figures): void {
  const aside = new Vector3(view.distance / 6, 0, 0).applyQuaternion(view.camera.quaternion);
  const sights = [-1, 0, 1].map((side) => view.target.clone().addScaledVector(aside, side));
  for (const figure of figures) {
    if (figure.isInTheWay === isInTheWay(figure, view, sights)) continue;
    figure.isInTheWay = !figure.isInTheWay;
    figures.restyle(figure);
  }
}
