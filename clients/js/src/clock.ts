import type { Time } from "./engine.js";

const SAMPLES = 64;
const TRIPS = 8;
/** Between samples, so that a burst can't fill the window. */
const SPACING_S = 0.04;
/** How far back to look for the least delayed sample. */
const RECENT_S = 0.5;
/** How long to extrapolate past the last sample; pings give one every second. */
const COAST_S = 1.5;
/** The render tick closes a gap over this long, at up to MAX_STRETCH more or less than the true speed. */
const CATCH_UP_S = 0.5;
const MAX_STRETCH = 0.1;

interface Sample {
  timeS: number;
  tick: number;
}

export const nowS = (): number => performance.now() / 1000;
const clamp = (value: number, low: number, high: number): number => Math.min(Math.max(value, low), high);

/** Follows the server's ticks from the times at which they arrive, through jitter, slowdowns and pauses. */
export class TickClock {
  /** The world's `tick_rate`. */
  nominalRate = 60;
  /** Ticks a second as measured; 0 while paused. */
  rate = 60;
  #samples: Sample[] = [];
  #lastAddedS = 0;
  #drawn?: Sample;
  #tripsS: number[] = [];

  restart(): void {
    this.#samples = [];
    this.#drawn = undefined;
    this.rate = this.nominalRate;
  }

  hear(timeS: number, tick: number): void {
    const last = this.#samples.at(-1);
    if (last) {
      const silenceS = timeS - last.timeS;
      const ticks = tick - last.tick;
      if (ticks < 0) return;
      // The samples before a pause don't reflect the rate after it.
      const paused = silenceS > RECENT_S && (ticks === 0 || ticks < 0.5 * this.rate * silenceS);
      if (paused || (this.rate === 0 && ticks > 0)) {
        this.#samples = [];
        this.rate = ticks ? this.nominalRate : 0;
      } else if (timeS - this.#lastAddedS < SPACING_S) {
        if (ticks > this.rate * silenceS) Object.assign(last, { timeS, tick });
        return;
      } else if (ticks === 0) {
        return;
      }
    }
    if (this.#samples.push({ timeS, tick }) > SAMPLES) this.#samples.shift();
    this.#lastAddedS = timeS;
    this.#measureRate();
  }

  addTrip(tripS: number): void {
    this.#tripsS = [...this.#tripsS.slice(1 - TRIPS), tripS];
  }

  /** The shortest of the last few. */
  get roundTripS(): number {
    return this.#tripsS.length ? Math.min(...this.#tripsS) : 0;
  }

  serverTick(timeS: number): number {
    return this.#arrivingTick(timeS) + (this.rate * this.roundTripS) / 2;
  }

  /** The moment, as a predictor takes it. */
  time(timeS: number): Time {
    return [timeS, this.serverTick(timeS) + (this.rate * this.roundTripS) / 2, this.rate];
  }

  /** Runs `delayS` behind the arriving ticks, never backwards, and never past `newestTick`. */
  renderTick(timeS: number, delayS: number, newestTick: number): number {
    if (!this.#samples.length) return newestTick;
    const drawn = this.#drawn;
    let tick = this.#arrivingTick(timeS) - (this.rate && Math.max(2, this.rate * delayS));
    if (drawn) {
      const step = this.rate * (timeS - drawn.timeS);
      const reach = this.rate * CATCH_UP_S;
      const gap = tick - (drawn.tick + step);
      if (reach && gap < reach) tick = drawn.tick + step * (1 + clamp(gap / reach, -MAX_STRETCH, MAX_STRETCH));
    }
    this.#drawn = { timeS, tick: clamp(tick, drawn?.tick ?? 0, newestTick) };
    return this.#drawn.tick;
  }

  /** The median slope between samples half a window apart (Theil, 1950), which a few late arrivals can't move. */
  #measureRate(): void {
    const samples = this.#samples;
    if (samples[samples.length - 1].timeS - samples[0].timeS < RECENT_S) return;
    const slopes = samples
      .slice(Math.ceil(samples.length / 2))
      .map((later, i) => (later.tick - samples[i].tick) / Math.max(later.timeS - samples[i].timeS, SPACING_S));
    this.rate = slopes.sort((a, b) => a - b)[slopes.length >> 1];
  }

  /** Extrapolates each recent sample to now. Delay can only lower such an estimate, so the highest is the best. */
  #arrivingTick(timeS: number): number {
    const lastS = this.#samples.at(-1)?.timeS ?? 0;
    const untilS = Math.min(timeS, lastS + COAST_S);
    let tick = 0;
    for (const sample of this.#samples)
      if (sample.timeS >= lastS - RECENT_S) tick = Math.max(tick, sample.tick + this.rate * (untilS - sample.timeS));
    return tick;
  }
}
