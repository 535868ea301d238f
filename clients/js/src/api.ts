// The types of a client's options, events and batches.
import type { TumbleError } from "./errors.js";
import type * as wire from "./generated.js";
import type { Method, Params, Result } from "./generated.js";
import type { MirroredBody } from "./mirror.js";
import type { ModuleReader } from "./prediction.js";
import type { Dial } from "./transport.js";

export interface ClientOptions {
  /** In a browser, the page's own server by default; in Node, `127.0.0.1:7420`. */
  address?: string;
  /** A function is asked again at each reconnection, so it can renew a token. */
  token?: string | (() => string | undefined | Promise<string | undefined>);
  /** By default the token's, else `main`. */
  world?: string;
  /** Asks for an avatar, whose id is then `client.avatar`. */
  avatar?: boolean;
  /** Whether to reconnect after a loss. Default: true. */
  reconnect?: boolean;
  /**
   * How long connecting may take, and how long the server may be silent (at least 2,000). A server that is busy with a
   * long command sends heartbeats, and so isn't silent. On a cluster, also how long a command waits for its world.
   * Default: 10,000.
   */
  timeoutMs?: number;
  /** A transport to use in place of the platform's. */
  dial?: Dial;
}

/** A client's options, with what its platform provides. */
export interface PlatformOptions extends ClientOptions {
  address: string;
  dial: Dial;
  /** By default `fetch`. */
  readModule?: ModuleReader;
}

export interface ClientEvents {
  /** Emitted once the mirror has applied it, after its `leave`, `enter`, `data` and `event` events. */
  snapshot: [snapshot: wire.SnapshotNotice];
  /** Came into view, or its entry changed. */
  enter: [body: MirroredBody];
  /** Left the view or was removed. A reset gives one for every body. */
  leave: [body: MirroredBody];
  /** Messages come this way too. */
  event: [event: wire.Event];
  /** The match state has changed, or has come again after a reset. It is undefined if there is none. */
  data: [data: unknown];
  /** A `send` was refused, part of the session could not be restored, or prediction has failed. With no listener, it is logged. */
  refusal: [error: TumbleError];
  /** The client's world is gone. It stays connected. */
  left: [world: string];
  /** After a reconnection or a reset, the avatar is another body, or there is none. */
  avatar: [id: number | undefined];
  disconnect: [error: TumbleError];
  /** Connected again, after any `left`, `avatar` and `refusal` events for what has changed. */
  reconnect: [];
  /** On a cluster: the client has followed its world to the node at this address, without being disconnected. */
  moved: [address: string];
  /** Closed permanently: by `close`, or with the error that ended it, such as a kick. */
  close: [error?: TumbleError];
}

type Batchable = { [M in Method]: wire.Methods[M]["batchable"] extends true ? M : never }[Method];
export type BatchCall = { [M in Batchable]: readonly [method: M, params: Params<M>] }[Batchable];
export type BatchResults<Calls extends readonly BatchCall[]> = {
  -readonly [I in keyof Calls]: Result<Calls[I][0]> | TumbleError;
};
