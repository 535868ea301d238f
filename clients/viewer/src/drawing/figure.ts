import { Color, Matrix4, Quaternion, Vector3 } from "three";
import type { MirroredBody } from "tumble-client";
import type { Instance } from "./batch.js";
import { Belt } from "./belt.js";
import type { Look } from "./materials.js";
import type { Model } from "./models.js";

const PALETTE = ["#f45b52", "#fa9a32", "#f7d046", "#3fc48d", "#38a3f0", "#8b7cf6"].map((hex) => new Color(hex));
const GROUND = new Color("#d5dde8");
const TERRAIN = new Color("#a9c6a2");
const SCENERY = new Color("#c9c3b8");
const KINEMATIC = new Color("#5d6f93");
const SENSOR = new Color("#12b5a5");
const FLUID = new Color("#2b8fd6");
const BELT = new Color("#3d434f");
const DUSK = new Color("#6b7382");
const WHITE = new Color("#ffffff");
const HIGHLIGHT = new Color("#2f6fed");
const UNIT = new Vector3(1, 1, 1);

/** A body's `data` may be `{color: "#rrggbb"}`, with other keys or none. */
function chosenColor(data: unknown): Color | undefined {
  const color = (data as { color?: unknown } | null | undefined)?.color;
  if (typeof color !== "string") return undefined;
  return /^#([\da-f]{3}){1,2}$/i.test(color) || Object.hasOwn(Color.NAMES, color) ? new Color(color) : undefined;
}

/** A body as it is drawn. */
export class Figure {
  /** In the last frame. */
  readonly position = new Vector3();
  readonly rotation = new Quaternion();
  /** The name of the shape that `model` is, or will be. */
  readonly shape: string;
  /** The body's, which `model` has too. */
  readonly scale?: readonly number[];
  model?: Model;
  /** One for each of the model's pieces. */
  instances: Instance[] = [];
  /** Overrides the colour. */
  tint?: Color;
  isAsleep = false;
  isSensor = false;
  isInTheWay = false;
  isSelected = false;
  #belt?: Belt;

  constructor(readonly body: MirroredBody) {
    this.shape = body.shape;
    this.scale = body.scale;
    this.position.fromArray(body.position);
    this.rotation.fromArray(body.rotation);
  }

  get look(): Look {
    if (this.body.fluid) return "fluid";
    if (this.isSensor || this.isInTheWay) return "ghost";
    if (this.body.surface_velocity) {
      this.#belt ??= new Belt();
      return this.#belt;
    }
    return this.body.motion === "static" ? "scenery" : "solid";
  }

  get color(): Color {
    const color = (this.tint ?? chosenColor(this.body.data) ?? this.#usualColor()).clone();
    if (this.isAsleep) color.lerp(DUSK, 0.55);
    if (!this.isSelected) return color;
    return this.body.motion === "static" ? color.lerp(HIGHLIGHT, 0.3) : color.lerp(WHITE, 0.25); // scenery is pale
  }

  matrix(out = new Matrix4()): Matrix4 {
    return out.compose(this.position, this.rotation, UNIT);
  }

  toWorld(local: Vector3): Vector3 {
    return local.clone().applyQuaternion(this.rotation).add(this.position);
  }

  toLocal(point: Vector3): Vector3 {
    return point.clone().sub(this.position).applyQuaternion(this.rotation.clone().invert());
  }

  #usualColor(): Color {
    const { motion, id } = this.body;
    if (this.body.fluid) return FLUID;
    if (this.isSensor) return SENSOR;
    if (this.body.surface_velocity) return BELT;
    if (motion === "kinematic") return KINEMATIC;
    if (motion !== "static") return PALETTE[(Math.imul(id, 0x9e3779b1) >>> 16) % PALETTE.length];
    if (this.model?.type === "heightfield") return TERRAIN;
    const size = this.model?.bounds.getSize(new Vector3()) ?? UNIT;
    const isLevel = Math.hypot(this.rotation.x, this.rotation.z) < 1e-3;
    return isLevel && 10 * size.y < Math.min(size.x, size.z) ? GROUND : SCENERY;
  }
}
