import { nowS, TickClock } from "./clock.js";
import { Emitter } from "./emitter.js";
import { asTumbleError, TumbleError } from "./errors.js";
import type * as wire from "./generated.js";
import { Commands, type Method, type Params, PROTOCOL, type Result } from "./generated.js";
import { Link } from "./link.js";
import { Mirror, type MirroredBody } from "./mirror.js";
import { Subscription } from "./subscription.js";
import type { Dial } from "./transport.js";

const PING_MS = 1000;
/** The shortest silence timeout, since heartbeats may be a second apart. */
const LEAST_SILENCE_MS = 2000;
const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5000;
const DEFAULT_SNAPSHOT_RATE = 20;
/** A body may be removed between the check that it exists and the subscription that names it, so that is retried. */
const RENEWAL_ATTEMPTS = 4;
const VIEW_METHODS = ["world.join", "subscribe", "unsubscribe"];
const WORLDLESS_METHODS: readonly Method[] = [
  "hello",
  "ping",
  "world.create",
  "world.join",
  "world.list",
  "world.destroy",
];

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
   * long command sends heartbeats, and so isn't silent. Default: 10,000.
   */
  timeoutMs?: number;
  /** A transport to use in place of the platform's. */
  dial?: Dial;
}

export interface ClientEvents {
  /** Emitted once the mirror has applied it, after its `leave`, `enter` and `event` events. */
  snapshot: [snapshot: wire.SnapshotNotice];
  /** Came into view, or its entry changed. */
  enter: [body: MirroredBody];
  /** Left the view or was removed. A reset gives one for every body. */
  leave: [body: MirroredBody];
  event: [event: wire.Event];
  /** A `send` was refused, or part of the session could not be restored. With no listener, it is logged. */
  refusal: [error: TumbleError];
  /** The client's world is gone. It stays connected. */
  left: [world: string];
  /** After a reconnection or a reset, the avatar is another body, or there is none. */
  avatar: [id: number | undefined];
  disconnect: [error: TumbleError];
  /** Connected again, after any `left`, `avatar` and `refusal` events for what has changed. */
  reconnect: [];
  /** Closed permanently: by `close`, or with the error that ended it. */
  close: [error?: TumbleError];
}

type Batchable = { [M in Method]: wire.Methods[M]["batchable"] extends true ? M : never }[Method];
export type BatchCall = { [M in Batchable]: readonly [method: M, params: Params<M>] }[Batchable];
export type BatchResults<Calls extends readonly BatchCall[]> = {
  -readonly [I in keyof Calls]: Result<Calls[I][0]> | TumbleError;
};

/** Whether it is one of these methods, or a batch that holds one. */
function invokes(methods: readonly unknown[], method: Method, params: wire.CommonParams): boolean {
  const calls = method === "batch" ? (params as wire.BatchParams).calls : [[method]];
  return Array.isArray(calls) && calls.some((call) => methods.includes(call?.[0]));
}

/** A connection to a server, which reconnects when it is lost. Make one with `connect`. */
export class Client extends Commands {
  /** The bodies in view, once subscribed. */
  readonly bodies = new Mirror();
  state: "connecting" | "open" | "reconnecting" | "closed" = "connecting";
  /** What `hello` gave: the role, the player's name and the limits. */
  session!: wire.HelloResult;
  /** The world that the client is in. */
  worldName?: string;
  /** As of the last join or `world.info`. */
  settings: wire.Settings = {};
  avatar?: number;
  /** The size of all snapshots so far. */
  snapshotBytes = 0;

  readonly #options: ClientOptions & { address: string; dial: Dial; timeoutMs: number };
  readonly #emitter = new Emitter<ClientEvents>();
  readonly #clock = new TickClock();
  #link?: Link;
  #token: ClientOptions["token"];
  #wantsAvatar: boolean;
  #subscription?: Subscription;
  /** Whether the subscription's first snapshot has come. */
  #isStreaming = false;
  /** The program's calls in flight that join, subscribe or unsubscribe; and those of them that subscribe. */
  #viewChanges = 0;
  #subscribes = 0;
  /** The numbers of the newest snapshot, and of the newest with `reset`, on this connection. */
  #number = 0;
  #resetNumber = 0;
  /** Whether the client's world is gone and, on reconnecting, the server put it in the default world unasked. */
  #isMisplaced = false;
  /** Events that wait for a reconnection to finish, so that their listeners can make calls. */
  readonly #postponed: (() => void)[] = [];
  /** The calls of `subscribe` that wait for their view. */
  readonly #subscribers: (() => void)[] = [];
  #lastSeq = 0;
  #retryMs = FIRST_RETRY_MS;
  #timer?: ReturnType<typeof setTimeout>;

  private constructor(options: ClientOptions & { address: string; dial: Dial }) {
    super();
    this.#options = { ...options, timeoutMs: options.timeoutMs ?? 10_000 };
    this.#token = options.token;
    this.#wantsAvatar = options.avatar ?? false;
    this.worldName = options.world;
  }

  /** For a transport of your own; `connect` is this with the platform's. */
  static async open(options: ClientOptions & { address: string; dial: Dial }): Promise<Client> {
    const client = new Client(options);
    await client.#connect();
    return client;
  }

  /** Returns a function that removes the listener. */
  on<K extends keyof ClientEvents>(name: K, listener: (...args: ClientEvents[K]) => void): () => void {
    return this.#emitter.on(name, listener as never);
  }

  /** Resolves with the next such event's value, and rejects if the client closes first. */
  next<K extends keyof ClientEvents>(name: K): Promise<ClientEvents[K][0]> {
    return new Promise((resolve, reject) => {
      const closed = new TumbleError("connection", "the client is closed");
      if (this.state === "closed") throw closed;
      const finish = (settle: () => void): void => {
        for (const remove of removers) remove();
        settle();
      };
      const removers = [
        this.on(name, (...args) => finish(() => resolve(args[0]))),
        this.on("close", (error) => finish(() => reject(error ?? closed))),
      ];
    });
  }

  /**
   * Resolves once the command is applied; `subscribe`, once the mirror is complete or, under a budget, has its first
   * snapshot. A command is never sent twice: if the connection breaks first, it rejects.
   */
  override async call<M extends Method>(method: M, params: Params<M>): Promise<Result<M>> {
    this.#lastSeq = Math.max(this.#lastSeq, params.seq ?? 0);
    const link = this.#link;
    if (this.state !== "open" || !link) throw new TumbleError("connection", `the client is ${this.state}`, method);
    const refusal = this.#refusalIfMisplaced(method, params);
    if (refusal) throw refusal;
    const changes = Number(invokes(VIEW_METHODS, method, params));
    const subscribes = Number(invokes(["subscribe"], method, params));
    let result: Result<M>;
    this.#viewChanges += changes;
    this.#subscribes += subscribes;
    try {
      result = await this.#request(link, method, params);
    } finally {
      this.#viewChanges -= changes;
      this.#subscribes -= subscribes;
    }
    if (method !== "subscribe") return result;
    if (this.#link === link && this.#subscription && !this.#hasView)
      await new Promise<void>((resolve) => this.#subscribers.push(resolve));
    if (this.#link !== link) throw new TumbleError("connection", "the connection closed", method);
    return result;
  }

  /**
   * Sends a command that needs no response, such as input, and returns its `seq`. While disconnected it is dropped,
   * since stale input does harm, and this returns 0.
   */
  send<M extends Exclude<Method, "hello" | "world.join" | "subscribe" | "unsubscribe">>(
    method: M,
    params: Params<M>,
  ): number {
    if (this.state !== "open") return 0;
    const seq = params.seq ?? this.#lastSeq + 1;
    const refusal = this.#refusalIfMisplaced(method, { ...params, seq });
    if (refusal) queueMicrotask(() => this.#refuse(refusal));
    else this.#link?.notify(method, { ...params, seq });
    this.#lastSeq = seq;
    return seq;
  }

  /** Makes calls with no other client between them. Each gives its result or, in its place, a TumbleError. */
  async batch<const Calls extends readonly BatchCall[]>(
    calls: Calls,
    params: wire.CommonParams = {},
  ): Promise<BatchResults<Calls>> {
    const { results } = await this.call("batch", { ...params, calls });
    return results.map(([error, result], i) => {
      const refusal = error as wire.ErrorNotice | null;
      return refusal ? new TumbleError(refusal.code, refusal.message, calls[i][0]) : result;
    }) as BatchResults<Calls>;
  }

  /** The fractional tick to draw now, for `body.poseAt`: two snapshot intervals behind those arriving. */
  renderTick(): number {
    const delayS = 2 / (this.#subscription?.params.rate ?? DEFAULT_SNAPSHOT_RATE);
    return this.#clock.renderTick(nowS(), delayS, this.bodies.tick);
  }

  /** An estimate of where the server is now, for `at_tick`. */
  serverTick(): number {
    return this.#clock.serverTick(nowS());
  }

  get roundTripMs(): number {
    return 1000 * this.#clock.roundTripS;
  }

  /** Commands already sent still reach the server. Calls that are waiting reject. */
  close(): void {
    this.#finish();
  }

  async #connect(): Promise<void> {
    const { address, dial, timeoutMs } = this.#options;
    const token = typeof this.#token === "function" ? await this.#token() : this.#token;
    if (this.state === "closed") return;
    const link: Link = new Link(dial, address, {
      notice: (name, params, bytes) => this.#hear(link, name, params, bytes),
      close: (error) => this.#lose(error),
    });
    const late = new TumbleError("timeout", `${address} did not answer in ${timeoutMs} ms`);
    const deadline = setTimeout(() => link.abort(late), timeoutMs);
    this.#link = link;
    this.#number = this.#resetNumber = 0;
    this.#stopStreaming();
    try {
      await link.opened;
      this.#greeted(link, await link.request("hello", { protocol: PROTOCOL, token: token?.trim() || undefined }));
      if ("heartbeat" in this.session && this.session.heartbeat) link.askForHeartbeat();
      await this.#join(link);
      await this.#ping(link);
    } catch (error) {
      link.abort(asTumbleError(error, "connection"));
      throw error;
    } finally {
      clearTimeout(deadline);
    }
    if (this.#link !== link) throw new TumbleError("connection", "the connection closed");
    this.state = "open";
    this.#retryMs = FIRST_RETRY_MS;
    this.#timer = setInterval(() => this.#keepAlive(link), PING_MS);
    for (const announce of this.#postponed.splice(0)) announce();
  }

  get #hasView(): boolean {
    return this.#isStreaming && (this.bodies.complete || Boolean(this.#subscription?.params.budget));
  }

  /**
   * Keeps a command from acting on the wrong world, with the error that the server gives a client in no world. It lets
   * the command through if a join is in flight.
   */
  #refusalIfMisplaced(method: Method, { world, seq }: wire.CommonParams): TumbleError | undefined {
    if (!this.#isMisplaced || this.#viewChanges || world || WORLDLESS_METHODS.includes(method)) return undefined;
    return new TumbleError("not_found", "this client is in no world: use world.join", method, seq);
  }

  #announce(emit: () => void): void {
    if (this.state === "reconnecting") this.#postponed.push(emit);
    else emit();
  }

  #greeted(link: Link, session: wire.HelloResult): void {
    this.session = session;
    link.maxMessageBytes = session.limits.max_message_bytes ?? link.maxMessageBytes;
  }

  /** Joins the world and renews the subscription. A missing world or avatar fails only the first connection. */
  async #join(link: Link): Promise<void> {
    while (this.#viewChanges) await this.#ping(link); // let the program's own joins and subscriptions finish
    const name = this.worldName ?? (this.state === "connecting" ? await this.#defaultWorld(link) : undefined);
    if (name === undefined) {
      this.#isMisplaced = this.state === "reconnecting";
      return;
    }
    const formerAvatar = this.avatar;
    const join = (avatar: boolean): Promise<unknown> =>
      link.request("world.join", { name, avatar }, (result) => {
        this.#joined(name, result);
        this.#stopStreaming();
      });
    try {
      await join(this.#wantsAvatar).catch(async (error: TumbleError) => {
        if (this.state === "connecting" || !this.#wantsAvatar || this.#link !== link) throw error;
        if (this.#viewChanges) return this.#refuse(error);
        await join(false);
        this.#refuse(error);
      });
    } catch (error) {
      if (this.state === "connecting" || (error as TumbleError).code !== "not_found") throw error;
      this.#isMisplaced = this.state === "reconnecting";
      if (this.worldName === name) this.#leaveWorld(name);
      return;
    }
    const { avatar } = this;
    if (this.state !== "connecting" && avatar !== formerAvatar)
      this.#announce(() => this.#emitter.emit("avatar", avatar));
    const subscription = this.#subscription;
    if (!subscription) return;
    await this.#resubscribe(link, subscription).catch((error: TumbleError) => {
      if (this.#link !== link) throw error;
      if (this.#subscription !== subscription) return;
      this.#endSubscription();
      this.#refuse(error);
    });
  }

  async #resubscribe(link: Link, subscription: Subscription): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const { params, losses } = await subscription.renew(link, this.avatar);
      while (this.#viewChanges) await this.#ping(link);
      if (this.#subscription !== subscription) return;
      if (!params) throw losses[0];
      try {
        await link.request("subscribe", params);
      } catch (error) {
        if ((error as TumbleError).code === "not_found" && attempt < RENEWAL_ATTEMPTS) continue;
        throw error;
      }
      for (const loss of losses) this.#refuse(loss);
      return;
    }
  }

  /** The world that the server put this connection in. With a token that names one, `world.list` gives only that. */
  async #defaultWorld(link: Link): Promise<string | undefined> {
    const names = (await link.request("world.list", {})).worlds.map(({ name }) => name);
    if (names.includes("main")) return "main";
    const isInOne = await link.request("world.info", {}).then(Boolean, () => false);
    return isInOne ? names[0] : undefined;
  }

  #request<M extends Method>(link: Link, method: M, params: Params<M>): Promise<Result<M>> {
    const numberBefore = this.#number;
    return link.request(method, params, (result) => {
      // Snapshots can arrive before the response to `subscribe`, if that waits for the disk or the rest of a batch.
      const hasNewView = this.#subscribes > 0 && this.#resetNumber > numberBefore;
      this.#note(link, method, params, result, hasNewView);
    });
  }

  /** Keeps what a reconnection must restore. */
  #note(link: Link, method: Method, params: wire.CommonParams, result: unknown, hasNewView: boolean): void {
    if (method === "hello") {
      this.#token = (params as wire.HelloParams).token ?? this.#token;
      this.#greeted(link, result as wire.HelloResult);
    } else if (method === "world.join") {
      const { name, avatar = false } = params as wire.WorldJoinParams;
      this.#wantsAvatar = avatar;
      this.#joined(name, result as wire.WorldJoinResult);
      if (hasNewView) this.#subscription = undefined;
      else this.#endSubscription();
    } else if (method === "world.info" && (params.world ?? this.worldName) === this.worldName) {
      this.#takeSettings((result as wire.WorldInfoResult).settings);
    } else if (method === "subscribe") {
      this.#subscription = new Subscription(params, this.avatar);
      if (hasNewView) this.#noteSnapshot(link);
      else this.#stopStreaming();
    } else if (method === "unsubscribe") {
      if (hasNewView) this.#subscription = undefined;
      else this.#endSubscription();
    } else if (method === "batch") {
      (result as wire.BatchResult).results.forEach(([error, inner], i) => {
        const [name, innerParams] = (params as wire.BatchParams).calls[i] as BatchCall;
        if (!error) this.#note(link, name, { world: params.world, ...innerParams }, inner, hasNewView);
      });
    }
  }

  #joined(name: string | undefined, { avatar, settings }: wire.WorldJoinResult): void {
    this.worldName = name;
    this.#isMisplaced = false;
    this.avatar = avatar ?? undefined;
    this.#takeSettings(settings);
  }

  #stopStreaming(): void {
    this.#isStreaming = false;
    this.bodies.complete = false;
  }

  #takeSettings(settings: wire.Settings): void {
    this.settings = settings;
    this.#clock.nominalRate = settings.tick_rate ?? this.#clock.nominalRate;
  }

  #endSubscription(): void {
    this.#subscription = undefined;
    this.#isStreaming = false;
    this.#wakeSubscribers();
    for (const body of this.bodies.clear()) this.#emitter.emit("leave", body);
  }

  #wakeSubscribers(): void {
    for (const wake of this.#subscribers.splice(0)) wake();
  }

  #leaveWorld(name: string): void {
    this.worldName = this.avatar = undefined;
    this.#endSubscription();
    this.#announce(() => this.#emitter.emit("left", name));
  }

  #refuse(error: TumbleError): void {
    this.#announce(() => {
      if (!this.#emitter.emit("refusal", error)) console.warn(`tumble: ${error.method} was refused: ${error.message}`);
    });
  }

  #hear(link: Link, name: string, params: unknown, bytes: number): void {
    if (name === "snapshot") {
      this.snapshotBytes += bytes;
      this.#takeSnapshot(link, params as wire.SnapshotNotice);
    } else if (name === "error") {
      const { code, message, method, seq } = params as wire.ErrorNotice;
      this.#refuse(new TumbleError(code, message, method, seq));
    } else if (name === "left") {
      this.#leaveWorld((params as wire.LeftNotice).world);
    }
  }

  #takeSnapshot(link: Link, snapshot: wire.SnapshotNotice): void {
    this.#number = snapshot.number;
    if (snapshot.reset) this.#resetNumber = snapshot.number;
    if (!snapshot.reset && !this.#isStreaming) return; // the tail of an ended subscription
    const worldWasReset = snapshot.reset && this.#isStreaming;
    const { entered, gone } = this.bodies.apply(snapshot);
    this.#isStreaming = true;
    if (worldWasReset) this.#subscription?.stopTracking();
    if (snapshot.reset) this.#clock.restart();
    this.#clock.hear(nowS(), snapshot.tick);
    this.#noteSnapshot(link);
    // A reset removes avatars, and gives the ids that the subscription names to other bodies.
    if (worldWasReset && (this.#wantsAvatar || this.#subscription?.namesBodies))
      this.#join(link).catch((error) => this.#link === link && this.#refuse(error));
    for (const body of gone) this.#emitter.emit("leave", body);
    for (const body of entered) this.#emitter.emit("enter", body);
    for (const event of snapshot.events ?? []) this.#emitter.emit("event", event);
    this.#emitter.emit("snapshot", snapshot);
  }

  #noteSnapshot(link: Link): void {
    this.#subscription?.track(this.bodies);
    if (this.#hasView) this.#wakeSubscribers();
    if (this.#subscription?.params.window) link.notify("ack", { number: this.#number });
  }

  #ping(link: Link): Promise<unknown> {
    const sentS = nowS();
    return link.request("ping", {}, ({ tick }) => {
      this.#clock.addTrip(nowS() - sentS);
      if (this.#isStreaming) this.#clock.hear(nowS(), tick);
    });
  }

  #keepAlive(link: Link): void {
    link.checkSilence(PING_MS, Math.max(this.#options.timeoutMs, LEAST_SILENCE_MS));
    if (link.isIdle) this.#ping(link).catch(() => {}); // a loss is reported by the link
  }

  #lose(error: TumbleError): void {
    this.#link = undefined;
    this.#wakeSubscribers();
    if (this.state !== "open") return;
    clearInterval(this.#timer);
    this.state = "reconnecting";
    this.#emitter.emit("disconnect", error);
    if (this.#options.reconnect === false) this.#finish(error);
    else this.#retry();
  }

  /** Exponential backoff with jitter, so that a restarted server's clients don't all reconnect at once. */
  #retry(): void {
    if (this.state === "closed") return;
    const attempt = (): Promise<unknown> =>
      this.#connect().then(
        () => this.state === "open" && this.#emitter.emit("reconnect"),
        (error) => (error?.code === "forbidden" || error?.code === "bad_request" ? this.#finish(error) : this.#retry()),
      );
    this.#timer = setTimeout(attempt, this.#retryMs * (0.5 + Math.random() / 2));
    this.#retryMs = Math.min(2 * this.#retryMs, LAST_RETRY_MS);
  }

  #finish(error?: TumbleError): void {
    if (this.state === "closed") return;
    this.state = "closed";
    clearTimeout(this.#timer);
    this.#link?.close(new TumbleError("connection", "the client is closed"));
    this.#emitter.emit("close", error);
  }
}
