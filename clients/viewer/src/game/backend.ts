// The backend: an admin's client that makes the world and referees it. All that it must remember is in the match state,
// so it may stop at any time. Several may be started: one runs the match, and the others stand by.
import { type Client, type Event, TumbleError } from "tumble-client";
import { LEASE_TICKS, type Match, newMatch, WORLD } from "./match.js";
import { worldFor } from "./pitch.js";
import { Referee } from "./referee.js";

const RETRY_MS = 300;
/** The match is written this often even if nothing happens, to show that its backend is alive. */
const HEARTBEAT_TICKS = LEASE_TICKS / 4;

const pause = (): Promise<void> => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

export class Backend {
  readonly #id = Math.random();
  /** As it was last read, for a server that restarts without its worlds. */
  #match = newMatch();
  #client?: Client;
  #isStopped = false;

  /** `connect` must give a client that doesn't reconnect. A stand-in gives way to any backend that isn't one. */
  constructor(
    readonly connect: () => Promise<Client>,
    readonly isStandIn: boolean,
    readonly log: (text: string) => void,
  ) {}

  /** Starts afresh after each failure, so there is only one way to recover. Rejects if the server won't have it. */
  async run(): Promise<void> {
    for (; !this.#isStopped; await pause()) {
      try {
        this.#client = await this.connect();
        if (this.#isStopped) return;
        await this.#enterWorld(this.#client);
        while (!this.#mayTakeOver(await this.#read(this.#client))) await pause();
        await this.#runMatch(this.#client);
      } catch (error) {
        if (!(error instanceof TumbleError) || ["forbidden", "bad_request"].includes(error.code)) throw error;
        this.log(`Waiting: ${error.message}.`);
      } finally {
        this.#client?.close();
      }
    }
  }

  stop(): void {
    this.#isStopped = true;
    this.#client?.close();
  }

  async #enterWorld(client: Client): Promise<void> {
    await client.world.create(worldFor({ ...this.#match, backend: undefined })).catch((error: TumbleError) => {
      if (error.code !== "exists") throw error;
    });
    client.on("left", () => {
      this.#match = newMatch(); // an admin has destroyed the world, and the match with it
      client.close();
    });
    client.on("refusal", () => client.close()); // the world has moved to another node, and events were lost
    await client.world.join({ name: WORLD });
  }

  /** Returns the world's tick. */
  async #read(client: Client): Promise<number> {
    const { tick, settings } = await client.world.info();
    this.#match = (settings.data as Match | undefined) ?? newMatch();
    return tick;
  }

  #mayTakeOver(tick: number): boolean {
    const { backend } = this.#match;
    if (!backend || backend.id === this.#id || (backend.isStandIn && !this.isStandIn)) return true;
    return Math.abs(tick - this.#match.tick) > LEASE_TICKS;
  }

  /** Returns once another backend has taken over. */
  async #runMatch(client: Client): Promise<void> {
    const events: Event[] = [];
    client.on("event", (event) => events.push(event));
    let holder = this.#match.backend?.id;
    let hasGap = !(await this.#subscribe(client));
    const news = (): unknown => events.length || client.next("snapshot"); // events may come during a turn
    for (; ; await news()) {
      const isQuiet = !events.length && Math.abs(client.bodies.tick - this.#match.tick) < HEARTBEAT_TICKS;
      if (isQuiet && holder === this.#id && !hasGap) continue;
      // Read it afresh, since a backend that was frozen for a while must not write over its successor's match.
      await this.#read(client);
      const match = this.#match;
      if (match.backend?.id !== holder) return;
      if (holder !== this.#id) this.log("Running the match.");
      holder = this.#id;
      match.backend = { id: holder, player: client.session.player, isStandIn: this.isStandIn };
      match.tick = client.bodies.tick;

      const referee = new Referee(match);
      if (hasGap) referee.resume();
      hasGap = false;
      for (const event of events.splice(0)) referee.hear(event);
      referee.keepTime();
      // In one batch, so that no client and no later backend finds the world changed without the match.
      const results = await client.batch([...referee.calls, ["world.set", { data: match }]]);
      for (const result of results) if (result instanceof TumbleError) this.log(`${result.method}: ${result.message}`);
    }
  }

  /** Returns whether the events go on from where the last backend stopped. The server keeps them for 10 s. */
  async #subscribe(client: Client): Promise<boolean> {
    const { backend, tick } = this.#match;
    const since = (events_since?: number) => client.subscribe({ bodies: false, rate: 20, events_since });
    if (backend && (await since(tick).catch(() => undefined))) return true;
    await since(undefined);
    return false;
  }
}
