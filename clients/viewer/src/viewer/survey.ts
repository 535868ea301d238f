// What snapshots don't say: which bodies sleep, and which are sensors.
import type { Client, WorldInfoResult } from "tumble-client";
import type { Figure } from "../drawing/figure.js";
import type { Figures } from "../drawing/figures.js";
import { poll, shrug } from "./dom.js";

/** A body that no snapshot has moved for this long may be asleep. */
const STILL_S = 0.25;
const MAX_SLEEP_READS = 400;
const MAX_SENSOR_READS = 48;

export class Survey {
  /** The still bodies that this round of reads has yet to reach. */
  #round: Figure[] = [];
  readonly #unexamined = new Set<number>();

  constructor(
    readonly client: Client,
    readonly figures: Figures,
  ) {
    client.on("enter", ({ id, motion }) => (motion === "static" || motion === "kinematic") && this.#unexamined.add(id));
    client.on("leave", ({ id }) => this.#unexamined.delete(id));
    poll(100, () => this.#findSensors());
  }

  /** The count of awake bodies often settles it. Otherwise it reads a few hundred of the still ones. */
  async findSleepers({ awake, bodies, settings }: WorldInfoResult): Promise<void> {
    const stillSince = this.client.bodies.tick - STILL_S * (settings.tick_rate ?? 60);
    const movable = [...this.figures].filter(({ body }) => body.motion !== "static");
    const dynamic = movable.filter(({ body }) => body.motion === "dynamic");
    if (!awake || !settings.sleep) {
      for (const figure of dynamic) this.#mark(figure, !awake);
      return;
    }
    const seesAll = bodies === this.client.bodies.size;
    if (seesAll && awake === movable.filter(({ isAsleep }) => !isAsleep).length) return;
    const still = dynamic.filter(({ body }) => settings.paused || body.tick < stillSince);
    if (seesAll && still.length > MAX_SLEEP_READS && awake === movable.length - still.length) {
      for (const figure of still) this.#mark(figure, true);
      return;
    }
    if (!this.#round.length) this.#round = still.sort((a, b) => Number(b.isAsleep) - Number(a.isAsleep));
    const asked = this.#round.splice(-MAX_SLEEP_READS).filter((figure) => this.figures.has(figure));
    if (!asked.length) return;
    const { asleep } = await this.client.body.get({ bodies: asked.map(({ body }) => body.id) });
    for (const [i, figure] of asked.entries()) this.#mark(figure, asleep[i]);
  }

  #mark(figure: Figure, isAsleep: boolean): void {
    if (figure.isAsleep === isAsleep) return;
    figure.isAsleep = isAsleep;
    this.figures.restyle(figure);
  }

  async #findSensors(): Promise<void> {
    const reads: Promise<unknown>[] = [];
    for (const id of this.#unexamined) {
      if (reads.length === MAX_SENSOR_READS) break;
      this.#unexamined.delete(id);
      const figure = this.figures.get(id);
      if (figure) reads.push(this.#examine(figure).catch(shrug));
    }
    await Promise.all(reads);
  }

  async #examine(figure: Figure): Promise<void> {
    const { sensor = false } = await this.client.body.info({ body: figure.body.id });
    if (figure.isSensor === sensor) return;
    figure.isSensor = sensor;
    this.figures.restyle(figure);
  }
}
