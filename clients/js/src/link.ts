import { Decoder } from "@msgpack/msgpack";
import { encodeMessage } from "./encode.js";
import { asTumbleError, errorFrom, isElsewhere, TumbleError } from "./errors.js";
import type { ErrorNotice, Method, Params, Result } from "./generated.js";
import type { Dial, Transport } from "./transport.js";

const REQUEST = 0;
const RESPONSE = 1;
const NOTIFICATION = 2;
const MAX_UNSENT_BYTES = 64 << 20;
const MAX_PENDING = 1 << 20;
/** Bytes a millisecond. A browser shows a message only once it is whole, so it is given time to come at this rate. */
const SLOWEST_RATE = 16;

interface Pending {
  method: string;
  resolve(result: unknown): void;
  reject(error: TumbleError): void;
  refused?(error: TumbleError): void;
}

export interface LinkEvents {
  notice(name: string, params: unknown, bytes: number): void;
  /** Comes once, however the link ends. */
  close(error: TumbleError): void;
}

/** MessagePack-RPC over one connection. */
export class Link {
  /** Past this the server would close the connection, so the message is refused here. */
  maxMessageBytes = Number.POSITIVE_INFINITY;
  isToCluster = false;
  readonly opened: Promise<void>;
  readonly #transport: Transport;
  readonly #events: LinkEvents;
  readonly #decoder = new Decoder();
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #hasHeartbeat = false;
  /** The bytes of whole messages so far; and the total that the last heartbeat said was on its way. */
  #receivedBytes = 0;
  #announcedBytes = 0;
  #checkedBytes = 0;
  #silentMs = 0;
  #failOpening?: (error: TumbleError) => void;
  #farewell?: TumbleError;
  #error?: TumbleError;

  constructor(dial: Dial, address: string, events: LinkEvents) {
    let open = (): void => {};
    this.#events = events;
    this.opened = new Promise((resolve, reject) => {
      open = resolve;
      this.#failOpening = reject;
    });
    this.#transport = dial(address, {
      open,
      message: (message) => this.#receive(message),
      close: (reason, isUntrusted) => {
        const error = new TumbleError("connection", reason);
        if (isUntrusted) error.isUntrusted = true;
        this.abort(this.#farewell ?? error);
      },
    });
  }

  get isIdle(): boolean {
    return this.#pending.size === 0;
  }

  /** Asks for heartbeats while the server is busy, so that a long command can't be mistaken for silence. */
  askForHeartbeat(): void {
    this.#write("ping", [NOTIFICATION, "ping", [{ heartbeat: true }]]);
    this.#hasHeartbeat = true;
  }

  /**
   * Call it every `intervalMs`. It ends the link once the server has owed a response in silence for `timeoutMs`. Calls
   * are counted, not time, so that a program that was blocked or suspended doesn't blame the server.
   */
  checkSilence(intervalMs: number, timeoutMs: number): void {
    const bytes = this.#transport.receivedBytes?.() ?? this.#receivedBytes;
    const oldest = this.#pending.values().next().value?.method;
    // Without heartbeats a long command is silent too, so count silence only if the oldest request is a ping.
    const isOwed = this.#hasHeartbeat ? oldest !== undefined : oldest === "ping";
    this.#silentMs = isOwed && bytes === this.#checkedBytes ? this.#silentMs + intervalMs : 0;
    this.#checkedBytes = bytes;
    const unseenBytes = this.#transport.receivedBytes ? 0 : Math.max(this.#announcedBytes - this.#receivedBytes, 0);
    if (this.#silentMs >= timeoutMs + unseenBytes / SLOWEST_RATE)
      this.abort(new TumbleError("timeout", `the server has been silent for ${this.#silentMs} ms`));
  }

  /** `then` or `refused` runs as the response arrives, before any later message is handled; the promise settles after. */
  request<M extends Method>(
    method: M,
    params: Params<M>,
    then?: (result: Result<M>) => void,
    refused?: (error: TumbleError) => void,
  ): Promise<Result<M>> {
    return new Promise((settle, reject) => {
      if (this.#pending.size >= MAX_PENDING) throw new TumbleError("limit", "too many requests are waiting", method);
      this.#lastId = (this.#lastId + 1) >>> 0;
      this.#write(method, [REQUEST, this.#lastId, method, [params]]);
      const resolve = (result: Result<M>): void => {
        then?.(result);
        settle(result);
      };
      this.#pending.set(this.#lastId, { method, resolve, reject, refused });
    });
  }

  notify<M extends Method>(method: M, params: Params<M>): void {
    this.#write(method, [NOTIFICATION, method, [params]]);
  }

  /** Commands already sent still reach the server. */
  close(error: TumbleError): void {
    if (this.#error) return;
    this.#transport.close();
    this.#end(error);
  }

  abort(error: TumbleError): void {
    if (this.#error) return;
    this.#transport.abort();
    this.#end(error);
  }

  #end(error: TumbleError): void {
    this.#error = error;
    this.#failOpening?.(error);
    // On a cluster, those two codes promise that a command has changed nothing.
    const code = this.isToCluster && isElsewhere(error) ? "connection" : error.code;
    for (const { method, reject } of this.#pending.values()) reject(new TumbleError(code, error.message, method));
    this.#pending.clear();
    this.#events.close(error);
  }

  #write(method: string, message: unknown[]): void {
    if (this.#error) throw this.#error;
    let bytes: Uint8Array;
    try {
      bytes = encodeMessage(message);
    } catch (error) {
      throw new TumbleError("bad_request", `the params can't be sent: ${(error as Error).message}`, method);
    }
    if (bytes.length > this.maxMessageBytes)
      throw new TumbleError(
        "limit",
        `the message has ${bytes.length} bytes; the most is ${this.maxMessageBytes}`,
        method,
      );
    if (this.#transport.unsentBytes() > MAX_UNSENT_BYTES)
      throw new TumbleError("limit", "64 MiB of commands are waiting to be sent", method);
    this.#transport.send(bytes);
  }

  #receive(bytes: Uint8Array): void {
    if (this.#error) return;
    this.#receivedBytes += bytes.length;
    try {
      const message = this.#decoder.decode(bytes);
      if (Array.isArray(message) && message[0] === RESPONSE) this.#answer(message[1], message[2], message[3]);
      else if (Array.isArray(message) && message[0] === NOTIFICATION) this.#notice(message[1], message[2][0], bytes);
      else throw new Error("the reply is not MessagePack-RPC; is this the port of Tumble's protocol?");
    } catch (error) {
      this.abort(asTumbleError(error, "protocol"));
    }
  }

  #answer(id: number, error: ErrorNotice | null, result: unknown): void {
    const pending = this.#pending.get(id);
    if (!pending) throw new Error(`the server answered request ${id}, which was not sent`);
    if (error) {
      const refusal = errorFrom(error, pending.method);
      pending.reject(refusal);
      pending.refused?.(refusal);
    } else {
      pending.resolve(result);
    }
    this.#pending.delete(id);
  }

  #notice(name: string, params: ErrorNotice & { bytes: number }, bytes: Uint8Array): void {
    if (name === "closing" && params.code === "forbidden")
      this.abort(Object.assign(new TumbleError(params.code, params.message), { isKick: true }));
    // These two say why the server is about to close.
    else if (name === "closing" || (name === "error" && !params.method))
      this.#farewell = new TumbleError(params.code, params.message);
    else if (name === "heartbeat") this.#announcedBytes = this.#receivedBytes + params.bytes;
    else this.#events.notice(name, params, bytes.length);
  }
}
