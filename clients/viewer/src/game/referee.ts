// The rules. A referee changes the match, and lists the calls that make the world agree with it.
import type { BatchCall, Event } from "tumble-client";
import { carOf, GOALS_TO_WIN, type Match, type Request, type Seat, seatId, type Team, TICK_RATE } from "./match.js";
import { AT_REST, BALL_AT_KICK_OFF, groupOf, SCORERS, SOLID, SPOTS, startOf } from "./pitch.js";

const CELEBRATION_TICKS = 2 * TICK_RATE;
const RESPAWN_TICKS = 3 * TICK_RATE;
/** A seat is kept this long for a player who has left. */
const ABSENCE_TICKS = 60 * TICK_RATE;
/** A respawned car drops from this height, in case another is on its spot. */
const DROP = 1.5;

export class Referee {
  readonly calls: BatchCall[] = [];

  constructor(readonly match: Match) {}

  hear({ type, player = "", data, a = 0 }: Event): void {
    const seat = this.match.seats.find((seat) => seat.player === player);
    if (type === "sensor_enter" && SCORERS[a]) this.#score(SCORERS[a]);
    if (type === "client_leave" && seat) this.#leave(seat);
    if (type !== "message") return;

    const request = data as Request; // or anything else that a player cares to send
    if (request.type === "join" && typeof request.key === "string" && !seat) this.#join(player, request.key);
    if (request.type === "respawn" && seat) this.#respawn(seat);
    if (request.type === "rematch" && seat && this.match.winner) this.#rematch();
  }

  keepTime(): void {
    const { match } = this;
    if (match.goal && match.tick >= match.goal.tick + CELEBRATION_TICKS) this.#kickOff();
    const gone = match.seats.filter(({ leftAt = Infinity }) => match.tick >= leftAt + ABSENCE_TICKS);
    for (const seat of gone) this.calls.push(["group.remove", { name: carOf(seat) }]);
    match.seats = match.seats.filter((seat) => !gone.includes(seat));
  }

  /** For when events have been lost, and anyone may have left or scored. Those who are still here will ask again. */
  resume(): void {
    for (const seat of this.match.seats) {
      this.#leave(seat);
      seat.respawnedAt = undefined; // ticks start again in a world that was made anew
    }
    this.#kickOff();
  }

  #join(player: string, key: string): void {
    const id = seatId(player, key);
    const seat = this.match.seats.find((seat) => seat.id === id) ?? this.#addSeat(id);
    if (!seat) return;
    seat.player = player;
    seat.leftAt = undefined;
    this.calls.push(["group.set", { name: carOf(seat), owner: player }]);
  }

  /** In the smaller team; or if they are level, in the one with fewer players present. */
  #addSeat(id: string): Seat | undefined {
    const [red, blue] = ["red", "blue"].map((team) => this.match.seats.filter((seat) => seat.team === team));
    const present = (seats: Seat[]): number => seats.filter((seat) => seat.player).length;
    const isRedAhead = (red.length - blue.length || present(red) - present(blue)) > 0;
    const spot = SPOTS.findIndex((_, spot) => !(isRedAhead ? blue : red).some((seat) => seat.spot === spot));
    if (spot < 0) return undefined;
    const seat: Seat = { id, team: isRedAhead ? "blue" : "red", spot };
    this.match.seats.push(seat);
    this.calls.push(["prefab.spawn", { ...groupOf(seat), ...startOf(seat, DROP) }]);
    return seat;
  }

  #leave(seat: Seat): void {
    seat.player = undefined;
    seat.leftAt = this.match.tick;
  }

  #respawn(seat: Seat): void {
    if (this.match.tick < (seat.respawnedAt ?? -Infinity) + RESPAWN_TICKS) return;
    seat.respawnedAt = this.match.tick;
    this.calls.push(["group.set", { name: carOf(seat), ...startOf(seat, DROP), ...AT_REST }]);
  }

  #score(team: Team): void {
    const { match } = this;
    if (match.goal || match.winner) return;
    match.score[team]++;
    if (match.score[team] >= GOALS_TO_WIN) match.winner = team;
    else match.goal = { team, tick: match.tick };
    // Otherwise it could bounce out and in again just before the kick-off, and that event come just after.
    this.calls.push(["body.set", { body: "ball", layer: SOLID }]);
  }

  #rematch(): void {
    this.match.score = { red: 0, blue: 0 };
    this.match.winner = undefined;
    this.#kickOff();
  }

  #kickOff(): void {
    this.match.goal = undefined;
    this.calls.push(["body.set", { body: "ball", ...BALL_AT_KICK_OFF }]);
    for (const seat of this.match.seats)
      this.calls.push(["group.set", { name: carOf(seat), ...startOf(seat), ...AT_REST }]);
  }
}
