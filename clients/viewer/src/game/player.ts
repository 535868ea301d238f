// The page's part in the match: it gets into the world, and keeps asking for its seat until it has it.
import type { Client, MirroredBody, TumbleError } from "tumble-client";
import { shrug } from "../viewer/dom.js";
import { carOf, LEASE_TICKS, type Match, type Request, type Seat, seatId, WORLD } from "./match.js";

const RETRY_MS = 400;
const KEY = "tumble.football.key";

/** The tab keeps it through a reload. Each tab has its own, so a second window is a rival. */
function newKey(): string {
  sessionStorage.setItem(KEY, crypto.getRandomValues(new Uint32Array(4)).join());
  return sessionStorage.getItem(KEY) as string;
}

export class Player {
  /** Why it is not in the world. */
  refusal?: TumbleError;
  /** Whether the world was destroyed while the page was in it. */
  isEvicted = false;
  #key = sessionStorage.getItem(KEY) ?? newKey();
  #hasBeenSeated = false;
  #isConnected = true;
  #wantsRematch = false;

  constructor(readonly client: Client) {
    client.on("disconnect", () => {
      this.#isConnected = this.#hasBeenSeated = false;
    });
    client.on("reconnect", () => {
      this.#isConnected = true;
    });
    client.on("data", () => {
      this.#hasBeenSeated ||= this.seat !== undefined;
      this.#wantsRematch &&= this.match?.winner !== undefined;
    });
    client.on("left", () => {
      // Before `reconnect`, it means that the server has restarted, and the backend will bring the match back.
      this.isEvicted = this.#isConnected;
    });
    void this.#persist();
  }

  get match(): Match | undefined {
    return this.client.bodies.data as Match | undefined;
  }

  get hasBackend(): boolean {
    return this.match?.backend !== undefined && this.client.bodies.tick < this.match.tick + 2 * LEASE_TICKS;
  }

  get seat(): Seat | undefined {
    return this.match?.seats.find(({ player }) => player === this.client.session.player);
  }

  get car(): MirroredBody | undefined {
    const car = this.seat && this.client.bodies.get(carOf(this.seat));
    return car?.owner === this.client.session.player ? car : undefined;
  }

  ask(data: Request): void {
    // A player's message goes to the admins. An admin's would go to everyone, key and all, unless it names the backend.
    const to = this.client.session.role === "admin" ? this.match?.backend?.player : undefined;
    // A backend that seems gone may only be slow, so it is still asked; but no key goes to whoever has its name by now.
    if (this.hasBackend || data.type !== "join") this.client.message.send({ to, data }).catch(shrug);
  }

  /** Goes on asking until the rematch starts, since the backend may be away. */
  askForRematch(): void {
    this.#wantsRematch = true;
    this.ask({ type: "rematch" });
  }

  /** Whatever has gone wrong, the cure is the same: join the world, and ask for the seat. */
  async #persist(): Promise<void> {
    const { client } = this;
    while (client.state !== "closed" && !this.isEvicted) {
      try {
        if (client.worldName !== WORLD || !this.match) {
          await client.world.join({ name: WORLD });
          await client.subscribe({ format: "packed", rate: 30, window: 30 });
        }
        this.refusal = undefined;
        this.#claimSeat();
        if (this.#wantsRematch) this.askForRematch();
      } catch (error) {
        this.refusal = error as TumbleError;
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  #claimSeat(): void {
    const { session, state, bodies } = this.client;
    if (this.seat || session.role === "spectator" || state !== "open" || !bodies.complete) return;
    // A duplicate of this tab has its key too. If that one has taken the seat, this one becomes another player.
    const id = seatId(session.player, this.#key);
    const isTaken = this.match?.seats.some((seat) => seat.id === id && seat.player);
    if (isTaken && this.#hasBeenSeated) this.#key = newKey();
    this.#hasBeenSeated = false;
    this.ask({ type: "join", key: this.#key });
  }
}
