import type { BatchCall, BatchResults, ClientEvents, ClientOptions, PlatformOptions } from "./api.js";
import { nowS, TickClock } from "./clock.js";
import { Emitter } from "./emitter.js";
import { asTumbleError, errorFrom, impatience, isElsewhere, mayPass, TumbleError } from "./errors.js";
import type * as wire from "./generated.js";
import { Commands, type Method, type Params, PROTOCOL, type Result } from "./generated.js";
import { HeldInputs, type InputParams, replaceBody } from "./held.js";
import { Link } from "./link.js";
import { batchResults, defaultWorld, invokes, namedWorld, VIEW_METHODS, WORLDLESS_METHODS } from "./methods.js";
import { Mirror } from "./mirror.js";
import { OtherWorlds } from "./other-worlds.js";
import { type Command, Outbox } from "./outbox.js";
import { fetchModule, type Prediction, type PredictOptions, Predictor } from "./prediction.js";
import { Route } from "./route.js";
import { Subscription } from "./subscription.js";

const PING_MS = 1000;
/** The shortest silence timeout, since heartbeats may be a second apart. */
const LEAST_SILENCE_MS = 2000;
const DEFAULT_SNAPSHOT_RATE = 20;

/** A connection to a server, which reconnects when it is lost and follows its world on a cluster. Make one with `connect`. */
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

  readonly #options: PlatformOptions & { timeoutMs: number };
  readonly #emitter = new Emitter<ClientEvents>();
  readonly #clock = new TickClock();
  readonly #route: Route;
  readonly #outbox: Outbox;
  readonly #held = new HeldInputs();
  readonly #others = new OtherWorlds((world) => this.#openOther(world));
  readonly #predictor = new Predictor(this, {
    time: () => this.#clock.time(nowS()),
    resubscribe: (predict) => this.#setPredict(predict),
    report: (error) => this.#refuse(error),
  });
  #link?: Link;
  /** Whether it has had a connection, and is making another. While it follows a move, `state` stays "open". */
  #isReturning = false;
  /** Runs while commands wait for the next node of a cluster. */
  #patience?: ReturnType<typeof setTimeout>;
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
  /** Whether it is one of another client's `#others`. */
  #servesAnother = false;
  #lastSeq = 0;
  #timer?: ReturnType<typeof setTimeout>;

  private constructor(options: PlatformOptions) {
    super();
    this.#options = { ...options, timeoutMs: options.timeoutMs ?? 10_000 };
    this.#token = options.token;
    this.#wantsAvatar = options.avatar ?? false;
    this.worldName = options.world;
    this.#route = new Route(options.address);
    this.#outbox = new Outbox(
      {
        check: (command) => this.#refusalIfMisplaced(command),
        begin: (link, command) => this.#begin(link, command),
        applied: ({ method, params }) => this.#held.note(method, params, this.session.role === "admin"),
      },
      this.#options.timeoutMs,
    );
  }

  /** For a transport of your own; `connect` is this with the platform's. */
  static async open(options: PlatformOptions): Promise<Client> {
    return new Client(options).#start();
  }

  /** Returns a function that removes the listener. */
  on<K extends keyof ClientEvents>(name: K, listener: (...args: ClientEvents[K]) => void): () => void {
    return this.#emitter.on(name, listener as never);
  }

  /** Resolves with the next such event's value, and rejects if the client closes first. */
  next<K extends keyof ClientEvents>(name: K): Promise<ClientEvents[K][0]> {
    const closed = new TumbleError("connection", "the client is closed");
    if (this.state === "closed") return Promise.reject(closed);
    return this.#emitter.next(name, "close", (error?: TumbleError) => error ?? closed) as Promise<ClientEvents[K][0]>;
  }

  /**
   * Resolves once the command is applied; `subscribe`, once the mirror is complete or, under a budget, has its first
   * snapshot. A command is never applied twice: if the connection breaks first, it rejects.
   */
  override async call<M extends Method>(method: M, given: Params<M>): Promise<Result<M>> {
    if (!this.#takesCommands) throw new TumbleError("connection", `the client is ${this.state}`, method);
    const params = this.#amend(method, given, this.#lastSeq + 1);
    this.#lastSeq = Math.max(this.#lastSeq, params.seq ?? 0);
    const other = this.#otherClientFor(method, params);
    const result = await (other
      ? other.then((client) => client.call(method, params))
      : new Promise((resolve, reject) => this.#outbox.add({ method, params, resolve, reject })));
    while (method === "subscribe" && this.#takesCommands && this.#subscription && !this.#hasView)
      await new Promise<void>((resolve) => this.#subscribers.push(resolve));
    if (method === "subscribe" && !this.#takesCommands)
      throw new TumbleError("connection", "the connection closed", method);
    return result as Result<M>;
  }

  /**
   * Sends a command that needs no response, such as input, and returns its `seq`. While disconnected it is dropped,
   * since stale input does harm, and this returns 0.
   */
  send<M extends Exclude<Method, "hello" | "world.join" | "subscribe" | "unsubscribe">>(
    method: M,
    params: Params<M>,
  ): number {
    if (!this.#takesCommands) {
      this.#held.note(method, params as InputParams, this.session.role === "admin"); // an input that it ends must stay ended
      return 0;
    }
    const seq = params.seq ?? this.#lastSeq + 1;
    const numbered = { ...this.#amend(method, params, seq), seq };
    const reject = (error: TumbleError): void => this.#refuse(error);
    const other = this.#otherClientFor(method, params);
    if (other) other.then((client) => client.send(method, numbered)).catch(reject);
    else this.#outbox.add({ method, params: numbered, reject });
    this.#lastSeq = seq;
    return seq;
  }

  /** Makes calls with no other client between them. Each gives its result or, in its place, a TumbleError. */
  async batch<const Calls extends readonly BatchCall[]>(
    calls: Calls,
    params: wire.CommonParams = {},
  ): Promise<BatchResults<Calls>> {
    const { results } = await this.call("batch", { ...params, calls });
    return batchResults(calls, results);
  }

  /** The fractional tick to draw now, for `body.poseAt`: two snapshot intervals behind those arriving. */
  renderTick(): number {
    const delayS = 2 / (this.#subscription?.params.rate ?? DEFAULT_SNAPSHOT_RATE);
    return this.#clock.renderTick(nowS(), delayS, this.bodies.tick);
  }

  /** Loads the physics, and from then on predicts the player's bodies and those near them. */
  predict(options: PredictOptions = {}): Promise<Prediction> {
    return this.#predictor.start(options, this.#options.readModule ?? fetchModule);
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

  /** Makes the first connection. */
  async #start(): Promise<Client> {
    const deadlineMs = performance.now() + this.#options.timeoutMs;
    for (;;) {
      try {
        await this.#connect();
        return this;
      } catch (error) {
        if (!this.#route.isCluster || !mayPass(error as TumbleError)) throw error;
        const pauseMs = this.#route.advance(error as TumbleError);
        if (performance.now() + pauseMs > deadlineMs) throw impatience(error as TumbleError, this.#options.timeoutMs);
        await new Promise((resolve) => setTimeout(resolve, pauseMs));
      }
    }
  }

  async #connect(): Promise<void> {
    const { dial, timeoutMs } = this.#options;
    const { address } = this.#route;
    const token = (typeof this.#token === "function" ? await this.#token() : this.#token)?.trim() || undefined;
    if (this.state === "closed") return;
    this.#route.hasToken = token !== undefined;
    const link: Link = new Link(dial, address, {
      notice: (name, params, bytes) => this.#hear(link, name, params, bytes),
      close: (error) => this.#lose(error),
    });
    const abortAfter = (ms: number): ReturnType<typeof setTimeout> =>
      setTimeout(() => link.abort(new TumbleError("timeout", `${address} did not answer in ${ms} ms`)), ms);
    const deadline = abortAfter(timeoutMs);
    const helloDeadline = this.#route.isCluster ? abortAfter(this.#route.helloTimeoutMs) : undefined;
    const formerAvatar = this.avatar;
    this.#link = link;
    this.#number = this.#resetNumber = 0;
    this.#stopStreaming();
    try {
      await link.opened;
      const hello = { protocol: PROTOCOL, token, ticket: this.#route.ticket };
      this.#greeted(link, await link.request("hello", hello));
      clearTimeout(helloDeadline);
      if ("heartbeat" in this.session && this.session.heartbeat) link.askForHeartbeat();
      if (!(await this.#joinAsAsked(link))) await this.#join(link);
      await this.#ping(link);
    } catch (error) {
      link.abort(asTumbleError(error, "connection"));
      if ((error as TumbleError).node) this.#route.isCluster = true;
      throw error;
    } finally {
      clearTimeout(deadline);
      clearTimeout(helloDeadline);
    }
    if (this.#link !== link) throw new TumbleError("connection", "the connection closed");
    this.#settle(link, formerAvatar);
  }

  /** The connection is in its world: sends the held inputs, and then the commands that have waited. */
  #settle(link: Link, formerAvatar: number | undefined): void {
    const isOnAnotherNode = this.#isReturning && this.#route.isCluster;
    const amend = (input: Pick<Command, "method" | "params">): void => replaceBody(input, formerAvatar, this.avatar);
    const wasDisconnected = this.state === "reconnecting";
    this.state = "open";
    this.#isReturning = false;
    this.#endPatience();
    this.#route.settle();
    this.#timer = setInterval(() => this.#keepAlive(link), PING_MS);
    for (const input of isOnAnotherNode && this.worldName !== undefined ? this.#held : []) {
      amend(input);
      link.request(input.method, input.params as never).catch(() => {}); // its body may be gone
    }
    link.isToCluster = this.#outbox.isCluster = this.#route.isCluster;
    this.#outbox.open(link, amend);
    // Snapshots' `seq` starts again with each connection, and must come to cover what was sent on the last.
    if (isOnAnotherNode && this.#lastSeq) this.send("ping", { seq: this.#lastSeq });
    for (const announce of this.#postponed.splice(0)) announce();
    if (this.state !== "open") return; // a listener has closed it
    if (wasDisconnected) this.#emitter.emit("reconnect");
    else if (isOnAnotherNode) this.#emitter.emit("moved", this.#route.address);
  }

  /** Makes the program's `world.join` that led to this node, if one did. Returns whether the client is in that world. */
  async #joinAsAsked(link: Link): Promise<boolean> {
    const join = this.#outbox.join;
    if (!join) return false;
    try {
      const result = await link.request("world.join", join.params);
      this.#note(link, "world.join", join.params, result, false);
      this.#outbox.takeJoin()?.resolve?.(result);
      return true;
    } catch (error) {
      if (mayPass(error as TumbleError)) throw error;
      this.#outbox.takeJoin()?.reject(error as TumbleError);
      return false;
    }
  }

  #amend<P extends wire.CommonParams>(method: Method, params: P, seq: number): P {
    const isOwn = (namedWorld(method, params) ?? this.worldName) === this.worldName;
    return isOwn ? this.#predictor.amend(method, params, seq) : params;
  }

  get #takesCommands(): boolean {
    return this.state === "open" || this.#patience !== undefined;
  }

  #otherClientFor(method: Method, params: wire.CommonParams): Promise<Client> | undefined {
    if (!this.#route.isCluster || this.session.role !== "admin") return undefined;
    const world = namedWorld(method, params);
    const isOwn = world === this.worldName || this.#servesAnother;
    return world === undefined || isOwn ? undefined : this.#others.get(world);
  }

  async #openOther(world: string): Promise<Client> {
    const options = { ...this.#options, token: this.#token, world, avatar: false, reconnect: true };
    const other = new Client(options);
    other.#route.address = this.#route.address;
    other.#servesAnother = true;
    other.#route.learn({ nodes: this.session.nodes });
    other.on("refusal", (error) => this.#refuse(error));
    return other.#start();
  }

  get #hasView(): boolean {
    return this.#isStreaming && (this.bodies.complete || Boolean(this.#subscription?.params.budget));
  }

  /**
   * Keeps a command from acting on the wrong world, with the error that the server gives a client in no world. It lets
   * the command through if a join is in flight.
   */
  #refusalIfMisplaced({ method, params: { world, seq } }: Command): TumbleError | undefined {
    if (!this.#isMisplaced || this.#viewChanges || world || WORLDLESS_METHODS.includes(method)) return undefined;
    return new TumbleError("not_found", "this client is in no world: use world.join", method, seq);
  }

  #announce(emit: () => void): void {
    if (this.#isReturning) this.#postponed.push(emit);
    else emit();
  }

  #greeted(link: Link, session: wire.HelloResult): void {
    this.session = session;
    this.#route.learn(session);
    link.maxMessageBytes = session.limits.max_message_bytes ?? link.maxMessageBytes;
  }

  /** Joins the world and renews the subscription. A missing world or avatar fails only the first connection. */
  async #join(link: Link): Promise<void> {
    if (this.#viewChanges) await this.#awaitViewChanges(link); // let the program's own joins and subscriptions finish
    const name = this.worldName ?? (this.state === "connecting" ? await defaultWorld(link) : undefined);
    if (name === undefined) {
      this.#isMisplaced = this.#isReturning;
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
        if (this.state === "connecting" || !this.#wantsAvatar || this.#link !== link || isElsewhere(error)) throw error;
        if (this.#viewChanges) return this.#refuse(error);
        await join(false);
        this.#refuse(error);
      });
    } catch (error) {
      if (this.state === "connecting" || (error as TumbleError).code !== "not_found") throw error;
      this.#isMisplaced = this.#isReturning;
      if (this.worldName === name) this.#leaveWorld(name);
      return;
    }
    const { avatar } = this;
    if (this.state !== "connecting" && avatar !== formerAvatar)
      this.#announce(() => this.#emitter.emit("avatar", avatar));
    const subscription = this.#subscription;
    if (!subscription) return;
    const isCurrent = () => this.#awaitViewChanges(link).then(() => this.#subscription === subscription);
    try {
      for (const loss of await subscription.restore(link, () => this.avatar, isCurrent)) this.#refuse(loss);
    } catch (error) {
      if (this.#link !== link || isElsewhere(error as TumbleError)) throw error;
      if (this.#subscription !== subscription) return;
      this.#endSubscription();
      this.#refuse(error as TumbleError);
    }
  }

  async #awaitViewChanges(link: Link): Promise<void> {
    while (this.#viewChanges) await this.#ping(link);
  }

  /** Has the subscription, if there is one, ask for prediction or no longer. */
  async #setPredict(predict?: wire.Predict): Promise<void> {
    const link = this.state === "open" && !this.#isReturning ? this.#link : undefined;
    if (link) await this.#awaitViewChanges(link);
    const renewal = link && (await this.#subscription?.renew(link, this.avatar));
    if (renewal?.params) await this.call("subscribe", { ...renewal.params, events_since: undefined, predict });
    if (this.#subscription) this.#subscription.params.predict = predict;
  }

  /** Counts one of the program's requests as in flight, until the function that this returns is called. */
  #begin(link: Link, { method, params }: Command): (result?: unknown) => void {
    const numberBefore = this.#number;
    const changes = Number(invokes(VIEW_METHODS, method, params));
    const subscribes = Number(invokes(["subscribe"], method, params));
    this.#viewChanges += changes;
    this.#subscribes += subscribes;
    return (result) => {
      // Snapshots can arrive before the response to `subscribe`, if that waits for the disk or the rest of a batch.
      const hasNewView = this.#subscribes > 0 && this.#resetNumber > numberBefore;
      this.#viewChanges -= changes;
      this.#subscribes -= subscribes;
      if (result) this.#note(link, method, params, result, hasNewView);
    };
  }

  /** Keeps what a reconnection must restore. */
  #note(link: Link, method: Method, params: wire.CommonParams, result: unknown, hasNewView: boolean): void {
    if (method === "hello") {
      this.#token = (params as wire.HelloParams).token ?? this.#token;
      this.#greeted(link, result as wire.HelloResult);
    } else if (method === "world.join") {
      const { name, avatar = false } = params as wire.WorldJoinParams;
      this.#wantsAvatar = avatar;
      this.#joined(name ?? this.worldName, result as wire.WorldJoinResult);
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
    } else {
      this.#held.note(method, params as InputParams, this.session.role === "admin");
    }
  }

  #joined(name: string | undefined, { avatar, settings }: wire.WorldJoinResult): void {
    if (name !== this.worldName) this.#held.clear();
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
    this.#predictor.clear();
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
      const error = errorFrom(params as wire.ErrorNotice, (params as wire.ErrorNotice).method);
      if (!this.#outbox.takeRefusal(error)) this.#refuse(error);
    } else if (name === "moved" || name === "suspended") {
      const cause = errorFrom({ ...(params as object), code: "moved", message: "the node no longer runs the world" });
      link.isToCluster = this.#outbox.isCluster = this.#route.isCluster = true;
      if (this.state === "open" && !this.#isReturning) this.#outbox.leave(cause);
      else link.abort(cause);
    } else if (name === "left") {
      this.#leaveWorld((params as wire.LeftNotice).world);
    }
  }

  #takeSnapshot(link: Link, snapshot: wire.SnapshotNotice): void {
    this.#number = snapshot.number;
    if (snapshot.reset) this.#resetNumber = snapshot.number;
    if (!snapshot.reset && !this.#isStreaming) return; // the tail of an ended subscription
    const worldWasReset = snapshot.reset && this.#isStreaming;
    const formerData = this.bodies.data;
    const { entered, gone } = this.bodies.apply(snapshot);
    this.#isStreaming = true;
    if (worldWasReset) this.#subscription?.stopTracking();
    if (worldWasReset) this.#held.clear();
    if (snapshot.reset) this.#clock.restart();
    this.#clock.hear(nowS(), snapshot.tick);
    this.#predictor.takeSnapshot(snapshot);
    this.#noteSnapshot(link);
    // A reset removes avatars, and gives the ids that the subscription names to other bodies.
    if (worldWasReset && (this.#wantsAvatar || this.#subscription?.namesBodies))
      this.#join(link).catch((error) => this.#link === link && !isElsewhere(error) && this.#refuse(error));
    for (const { type, avatar } of snapshot.events ?? []) if (type === "avatar_spawn") this.avatar = avatar;
    for (const body of gone) this.#emitter.emit("leave", body);
    for (const body of entered) this.#emitter.emit("enter", body);
    if (this.bodies.data !== formerData) this.#emitter.emit("data", this.bodies.data);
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
    const move = this.#outbox.close();
    this.#wakeSubscribers();
    if (error.isKick && this.state !== "connecting") this.#finish(error);
    if (this.state !== "open" || this.#isReturning) return;
    clearInterval(this.#timer);
    this.#isReturning = true;
    const { timeoutMs } = this.#options;
    if (this.#route.isCluster)
      this.#patience = setTimeout(() => this.#stopWaiting(impatience(move ?? error, timeoutMs)), timeoutMs);
    if (!move) this.#disconnect(error);
    this.#retry(move ?? error);
  }

  #disconnect(error: TumbleError): void {
    this.state = "reconnecting";
    this.#emitter.emit("disconnect", error);
    if (this.#options.reconnect === false) this.#finish(error);
  }

  #endPatience(): void {
    clearTimeout(this.#patience);
    this.#patience = undefined;
  }

  /** From here on it is as with a lone server that is down: commands fail, and the client keeps trying. */
  #stopWaiting(error: TumbleError): void {
    this.#endPatience();
    this.#outbox.fail(error);
    this.#wakeSubscribers();
    if (this.state === "open") this.#disconnect(error);
  }

  #retry(cause: TumbleError): void {
    if (this.state === "closed") return;
    const attempt = async (): Promise<void> => {
      try {
        await this.#connect();
      } catch (error) {
        const failure = asTumbleError(error, "connection");
        if (failure.code === "forbidden" || failure.code === "bad_request") this.#finish(failure);
        else this.#retry(failure);
      }
    };
    try {
      this.#timer = setTimeout(attempt, this.#route.advance(cause));
    } catch (error) {
      // The world can't be reached. If it is one that the program asked to join, the client goes back to its own.
      const join = this.#outbox.takeJoin();
      join?.reject(error as TumbleError);
      if (join) this.#retry(error as TumbleError);
      else this.#finish(error as TumbleError);
    }
  }

  #finish(error?: TumbleError): void {
    if (this.state === "closed") return;
    this.state = "closed";
    clearTimeout(this.#timer);
    const closed = new TumbleError("connection", "the client is closed");
    this.#link?.close(closed);
    this.#others.close();
    this.#stopWaiting(error ?? closed);
    this.#emitter.emit("close", error);
  }
}
