import type { Client, WorldInfoResult } from "tumble-client";
import { brief, element, setRows, setText } from "./dom.js";

const POINTS = 60;
/** In a smaller window the panel starts folded. */
const ROOMY_WIDTH_PIXELS = 720;
const ROOMY_HEIGHT_PIXELS = 450;

/** The recent values of one quantity, scaled from zero to their peak. */
class Plot {
  readonly #values: number[] = [];

  constructor(readonly root: HTMLElement) {}

  add(value: number, label: string): void {
    const values = this.#values;
    if (values.push(value) > POINTS) values.shift();
    const top = 1.15 * Math.max(...values) || 1;
    const start = POINTS - values.length;
    const line = values.map((each, i) => `${start + i},${(1 - each / top).toFixed(3)}`).join(" ");
    this.root.querySelector("polyline")?.setAttribute("points", line);
    this.root.querySelector("polygon")?.setAttribute("points", `${start},1 ${line} ${POINTS - 1},1`);
    setText(this.root.querySelector("b") as Element, label);
  }
}

/** The panel of tick time, bandwidth and counts. */
export class Stats {
  readonly #stepPlot = new Plot(element("step-plot"));
  readonly #bytesPlot = new Plot(element("bytes-plot"));
  #bytes = 0;
  #timeMs = performance.now();

  constructor(readonly client: Client) {
    element<HTMLDetailsElement>("stats").open = innerWidth > ROOMY_WIDTH_PIXELS && innerHeight > ROOMY_HEIGHT_PIXELS;
  }

  show(info: WorldInfoResult, stepMs: number): void {
    const { snapshotBytes, roundTripMs } = this.client;
    const nowMs = performance.now();
    const kilobytesPerS = (snapshotBytes - this.#bytes) / Math.max(nowMs - this.#timeMs, 1);
    this.#bytes = snapshotBytes;
    this.#timeMs = nowMs;
    this.#stepPlot.add(stepMs, `${stepMs.toFixed(2)} ms`);
    this.#bytesPlot.add(kilobytesPerS, `${kilobytesPerS.toFixed(1)} kB/s`);
    setRows(element("counts"), [
      ["Bodies", brief(info.bodies)],
      ["Awake", brief(info.awake)],
      ["Contacts", brief(info.contacts)],
      ["Tick", info.tick.toLocaleString("en")],
      ["Round trip", `${roundTripMs.toFixed(roundTripMs < 10 ? 1 : 0)} ms`],
    ]);
  }
}
