// What the page and the backend agree on. The match is the world's `data`: everyone reads it, and the backend writes it.
import { sha256 } from "@noble/hashes/sha2";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils";

export const WORLD = "football";
export const TICK_RATE = 60;
export const GOALS_TO_WIN = 3;
/** A backend that hasn't written the match for this long is taken to be gone. */
export const LEASE_TICKS = 2 * TICK_RATE;

export type Team = "red" | "blue";

/** A place in a team. It outlasts its player's connection. */
export interface Seat {
  /** Whose it is, by `seatId`. */
  id: string;
  team: Team;
  /** Which of the team's kick-off spots it has. */
  spot: number;
  /** The name under which its player is connected, or else the tick at which that player left. */
  player?: string;
  leftAt?: number;
  respawnedAt?: number;
}

export interface Match {
  /** The events up to this tick have had their effect. */
  tick: number;
  /** The one that runs the match. */
  backend?: { id: number; player: string; isStandIn: boolean };
  seats: Seat[];
  score: Record<Team, number>;
  /** From a goal until the next kick-off. */
  goal?: { team: Team; tick: number };
  /** From the last goal until a rematch. */
  winner?: Team;
}

/** All that a player can ask of the backend. */
export type Request = { type: "join"; key: string } | { type: "respawn" } | { type: "rematch" };

export const newMatch = (): Match => ({ tick: 0, seats: [], score: { red: 0, blue: 0 } });

/** The name of its car's group and body. */
export const carOf = ({ team, spot }: Seat): string => `${team} ${spot + 1}`;

/**
 * A token's name is proof enough. A guest gets another name with each connection, so it proves itself by a secret key,
 * of which the public match has only the hash. No token's name begins with "#", so the two kinds can't be confused.
 */
export function seatId(player: string, key: string): string {
  return player.startsWith("#") ? `#${bytesToHex(sha256(utf8ToBytes(key)))}` : player;
}
