import { Group, Vector3 } from "three";
import type { BodyInfoResult, Client } from "tumble-client";
import type { Figure } from "../drawing/figure.js";
import type { Figures } from "../drawing/figures.js";
import type { View } from "../drawing/view.js";
import { brief, element, poll, setRows, setText, shrug } from "./dom.js";
import { type PrincipalAxis, principalAxes, tensorOf } from "./inertia.js";
import { Marker } from "./markers.js";

/** The velocity's arrow ends where the body would be after this long. */
const ARROW_S = 0.3;
const MAX_SHOWN_BYTES = 16;

const fixed = (values: readonly number[] = []): string =>
  values.map((value) => (Math.abs(value) < 0.005 ? 0 : value).toFixed(2)).join("  ");

function showBytes(_key: string, value: unknown): unknown {
  if (!(value instanceof Uint8Array)) return value;
  const hex = Array.from(value.subarray(0, MAX_SHOWN_BYTES), (byte) => byte.toString(16).padStart(2, "0")).join(" ");
  return `${value.length} bytes: ${hex}${value.length > MAX_SHOWN_BYTES ? "…" : ""}`;
}

/** The selected body's card, and its principal axes and velocity in the view. */
export class Inspector {
  selected?: Figure;
  onDeselect: () => void = () => {};
  #info?: BodyInfoResult;
  #axes: PrincipalAxis[] = [];
  readonly #rods = ["#e5383b", "#12a150", "#2563eb"].map((color) => new Marker("rod", color));
  readonly #shaft = new Marker("rod", "#d926c4");
  readonly #tip = new Marker("tip", "#d926c4");
  readonly #center = new Marker("dot", "#ffffff");
  readonly #markers = new Group().add(...this.#rods, this.#shaft, this.#tip, this.#center);

  constructor(
    readonly client: Client,
    readonly view: View,
    readonly figures: Figures,
  ) {
    element("deselect").onclick = () => this.select(undefined);
    poll(120, () => this.#read());
  }

  select(figure: Figure | undefined): void {
    for (const each of [this.selected, figure]) {
      if (!each) continue;
      each.isSelected = each === figure;
      this.figures.restyle(each);
    }
    if (figure === this.selected) return;
    if (this.selected && this.figures.has(this.selected)) this.onDeselect();
    this.selected = figure;
    this.#info = undefined;
    this.#markers.removeFromParent();
    this.view.invalidate();
    if (figure) this.#read().catch(shrug);
    else element("inspector").hidden = true;
  }

  draw(): void {
    const figure = this.selected;
    if (figure && !this.figures.has(figure)) this.select(undefined);
    if (!figure?.model || !this.#info) return;
    const { mass = 0, center_of_mass = [0, 0, 0], velocity = [0, 0, 0] } = this.#info;
    const center = figure.toWorld(new Vector3(...center_of_mass));
    const width = center.distanceTo(this.view.camera.position) / 650;
    const sum = this.#axes.reduce((total, { moment }) => total + moment, 0);
    this.#rods.forEach((rod, i) => {
      // Each is as long as that side of a box with the same inertia, and a bit more.
      const { axis, moment } = this.#axes[i] ?? { axis: new Vector3(), moment: 0 };
      const side = mass && Math.sqrt(Math.max((6 * (sum - 2 * moment)) / mass, 0));
      const half = axis
        .clone()
        .applyQuaternion(figure.rotation)
        .multiplyScalar(0.7 * side + 14 * width);
      rod.span(center.clone().sub(half), half.add(center), width);
    });
    const arrow = new Vector3(...velocity).multiplyScalar(ARROW_S).clampLength(0, 250 * width);
    const end = center.clone().add(arrow);
    this.#shaft.span(center, end, 1.3 * width);
    this.#tip.span(end, arrow.setLength(this.#shaft.visible ? 11 * width : 0).add(end), 4 * width);
    this.#center.mark(center, 2.5 * width);
  }

  async #read(): Promise<void> {
    const figure = this.selected;
    if (!figure) return;
    const info = await this.client.body.info({ body: figure.body.id });
    if (figure !== this.selected) return;
    if (JSON.stringify(info) !== JSON.stringify(this.#info)) this.view.invalidate();
    this.#info = info;
    this.#axes = info.motion === "dynamic" && info.inertia ? principalAxes(tensorOf(info.inertia)) : [];
    if (info.motion !== "static") this.view.world.add(this.#markers);
    this.#fillCard(figure, info);
  }

  #fillCard({ body, model, isAsleep }: Figure, info: BodyInfoResult): void {
    const rows: [string, string][] = [["Position", `${fixed(info.position)} m`]];
    if (info.motion !== "static")
      rows.push(["Velocity", `${fixed(info.velocity)} m/s`], ["Spin", `${fixed(info.angular_velocity)} rad/s`]);
    if (info.motion === "dynamic" || info.motion === "character") rows.unshift(["Mass", `${brief(info.mass ?? 0)} kg`]);
    if (body.owner !== undefined) rows.push(["Owner", body.owner]);
    if (body.data !== undefined) rows.push(["Data", JSON.stringify(body.data, showBytes)]);
    const kind = [`#${body.id}`, `${body.motion} ${model?.type ?? "body"}`, isAsleep && "asleep"];
    setText(element("body-name"), body.name ?? (body.shape.startsWith("#") ? `Body ${body.id}` : body.shape));
    setText(element("body-kind"), kind.filter(Boolean).join(" · "));
    setRows(element("body-facts"), rows);
    element("body-inertia").hidden = !this.#axes.length;
    for (const [i, { moment }] of this.#axes.entries()) setText(element(`moment-${i}`), brief(moment));
    element("inspector").hidden = false;
  }
}
