// Turns shapes into geometry. Boxes, spheres and cylinders of every size share one geometry each, and so one draw call.
import {
  Box3,
  BoxGeometry,
  BufferAttribute,
  BufferGeometry,
  CapsuleGeometry,
  CylinderGeometry,
  Matrix4,
  PlaneGeometry,
  Quaternion,
  Sphere,
  SphereGeometry,
  Vector3,
} from "three";
import { ConvexGeometry } from "three/addons/geometries/ConvexGeometry.js";
import type { Numbers, Shape } from "tumble-client";
import type { Marking } from "./materials.js";

export interface Form {
  geometry: BufferGeometry;
  /** For crowds. */
  coarse?: BufferGeometry;
  marking: Marking;
}

export interface Piece {
  form: Form;
  /** In the body's frame. */
  matrix: Matrix4;
}

export interface Model {
  type: Shape["type"];
  pieces: Piece[];
  bounds: Box3;
  /** Of a ball about the body's origin that holds it. */
  radius: number;
}

const BOX: Form = { geometry: new BoxGeometry(), marking: "edges" };
const PLANE: Form = { geometry: new PlaneGeometry(2, 2, 8, 8).rotateX(-Math.PI / 2), marking: "plain" };
const SPHERE: Form = {
  geometry: new SphereGeometry(1, 24, 16),
  coarse: new SphereGeometry(1, 10, 7),
  marking: "quarters",
};
const CYLINDER: Form = {
  geometry: new CylinderGeometry(1, 1, 1, 40),
  coarse: new CylinderGeometry(1, 1, 1, 12),
  marking: "quarters",
};
const capsules = new Map<number, WeakRef<Form>>();

/** Of radius 1. Those within a hundredth of a radius in length share it. */
function capsule(height: number): Form {
  const side = Math.max(Math.round(100 * (height - 2)) / 100, 0);
  const form: Form = capsules.get(side)?.deref() ?? {
    geometry: new CapsuleGeometry(1, side, 8, 20),
    coarse: new CapsuleGeometry(1, side, 3, 8),
    marking: "quarters",
  };
  capsules.set(side, new WeakRef(form));
  return form;
}

function hull(points: Numbers): Form {
  const corners = Array.from({ length: points.length / 3 }, (_, i) => new Vector3().fromArray(points, 3 * i));
  return { geometry: new ConvexGeometry(corners), marking: "facets" };
}

function surface(vertices: Numbers, triangles: Numbers, marking: Marking): Form {
  const geometry = new BufferGeometry();
  geometry.setAttribute("position", new BufferAttribute(Float32Array.from(vertices), 3));
  geometry.setIndex(new BufferAttribute(Uint32Array.from(triangles), 1));
  geometry.computeVertexNormals();
  return { geometry, marking };
}

/** Each cell is cut along the same diagonal as the server cuts it. */
function heightfield({ heights = [], count = [], spacing = 1 }: Shape): Form {
  const [countX, countZ] = count;
  const [stepX, stepZ] = typeof spacing === "number" ? [spacing, spacing] : spacing;
  const vertices: number[] = [];
  const triangles: number[] = [];
  for (let z = 0, i = 0; z < countZ; z++) {
    for (let x = 0; x < countX; x++, i++) {
      vertices.push((x - (countX - 1) / 2) * stepX, heights[i], (z - (countZ - 1) / 2) * stepZ);
      if (x + 1 < countX && z + 1 < countZ) triangles.push(i, i + countX, i + 1, i + countX + 1, i + 1, i + countX);
    }
  }
  return surface(vertices, triangles, "terrain");
}

function piecesOf(shape: Shape): Piece[] {
  const { radius = 1, height = 1 } = shape;
  const scaled = (form: Form, x = 1, y = x, z = x): Piece[] => [{ form, matrix: new Matrix4().makeScale(x, y, z) }];
  switch (shape.type) {
    case "box":
      return scaled(BOX, ...(shape.size ?? [1, 1, 1]));
    case "sphere":
      return scaled(SPHERE, radius);
    case "cylinder":
      return scaled(CYLINDER, radius, height, radius);
    case "capsule":
      return scaled(capsule(height / radius), radius);
    case "plane":
      return scaled(PLANE);
    case "hull":
      return scaled(hull(shape.points ?? []));
    case "mesh":
      return scaled(surface(shape.vertices ?? [], shape.triangles ?? [], "facets"));
    case "heightfield":
      return scaled(heightfield(shape));
    case "compound":
      return (shape.parts ?? []).flatMap(({ shape: part, position = [0, 0, 0], rotation = [0, 0, 0, 1] }) => {
        const place = new Matrix4().compose(
          new Vector3(...position),
          new Quaternion(...rotation),
          new Vector3(1, 1, 1),
        );
        return piecesOf(part as Shape).map(({ form, matrix }) => ({ form, matrix: matrix.premultiply(place) }));
      });
    default:
      return []; // a later server's
  }
}

function modelFrom(type: Shape["type"], pieces: Piece[]): Model {
  const bounds = new Box3();
  for (const { form, matrix } of pieces) {
    if (!form.geometry.boundingBox) form.geometry.computeBoundingBox();
    bounds.union(new Box3().copy(form.geometry.boundingBox as Box3).applyMatrix4(matrix));
  }
  const ball = bounds.getBoundingSphere(new Sphere());
  return { type, pieces, bounds, radius: ball.center.length() + ball.radius };
}

/** Takes a definition as `shape.get` gives it: scaled, and with its parts spelled out. */
export const modelOf = (shape: Shape): Model => modelFrom(shape.type, piecesOf(shape));

/** With a body's `scale`. It shares the model's geometry. */
export function scaledModel(model: Model, scale: readonly number[] | undefined): Model {
  if (!scale || model.type === "plane") return model;
  const stretch = new Matrix4().makeScale(scale[0], scale[1], scale[2]);
  const pieces = model.pieces.map(({ form, matrix }) => {
    const stretched = stretch.clone().multiply(matrix);
    // A mirror would turn a one-sided form inside out. Those are all symmetric, so a second mirror does no harm.
    const isInsideOut = form.marking !== "facets" && stretched.determinant() < 0;
    return { form, matrix: isInsideOut ? stretched.scale(new Vector3(-1, 1, 1)) : stretched };
  });
  return modelFrom(model.type, pieces);
}
