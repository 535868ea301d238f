import { TumbleError } from "./errors.js";

/** Where a node is, as `hello` and `moved` give it. */
export interface NodeAddress {
  address?: string | null;
  http?: string | null;
}

export const MAX_REDIRECTS = 10;
/** This many redirects in a row are followed without a pause. */
const PROMPT_REDIRECTS = 2;
const MAX_NODES = 16;
const PAUSES_MS = { cluster: { first: 25, longest: 1000 }, server: { first: 250, longest: 5000 } };
/** A frozen node still accepts connections, so `hello` gets this long; and more each time, in case it is only slow. */
const HELLO_TIMEOUT_MS = 2000;
/** After this long on one node, the pauses start afresh. */
const CALM_MS = 2000;

const WEB_ADDRESS = /^(ws|http)s?:\/\//i;
const SECURE_ADDRESS = /^(tls|wss|https):\/\//i;
const HOST_AND_PORT = /^(\[[\da-f:.]+\]|[\w.-]+):\d{1,5}$/i;

function parse(address: string): URL | undefined {
  try {
    return new URL(`http://${address.replace(/^\w+:\/\//, "")}`);
  } catch {
    return undefined;
  }
}

function isLoopback(address: string): boolean {
  return /^(localhost|\[::1\]|127(\.\d+){3})$/.test(parse(address)?.hostname ?? "");
}

/** False if `first` is plain and on loopback, so that nothing secret was to leave this machine, and `address` is not. */
function mayCarryToken(first: string, address: string): boolean {
  return SECURE_ADDRESS.test(address) || !isLoopback(first) || isLoopback(address);
}

/**
 * Makes an address to dial from what a node gave, of the same kind as `first`. TLS never becomes plain. And a token that
 * was only to be sent in the clear over loopback is not sent in the clear anywhere else.
 */
export function nodeAddress(first: string, hasToken: boolean, node: NodeAddress): string {
  const isWeb = WEB_ADDRESS.test(first);
  const given = String((isWeb ? node.http : node.address) ?? "");
  const refusal = (cause: string): TumbleError => new TumbleError("moved", `the world is at ${given}, ${cause}`);
  if (isWeb && !given) throw new TumbleError("moved", `the world is at ${node.address}, which has no WebSocket`);
  if (!(isWeb ? WEB_ADDRESS : HOST_AND_PORT).test(given) || !parse(given) || parse(given)?.port === "0")
    throw refusal("which is not an address");

  const scheme = SECURE_ADDRESS.test(first) ? "tls://" : "";
  const address = isWeb ? `${given.replace(/\/$/, "")}/ws` : scheme + given;
  if (SECURE_ADDRESS.test(address)) return address;
  if (SECURE_ADDRESS.test(first)) throw refusal("which is not encrypted as this connection was");
  if (hasToken && !mayCarryToken(first, address))
    throw refusal("and the token would leave this machine unencrypted; use TLS, or connect to that address yourself");
  return address;
}

/** Chooses where a client connects next, and when. */
export class Route {
  /** Whether the server has shown itself to be a node of a cluster. */
  isCluster = false;
  hasToken = false;
  /** Of the present connection, or the next attempt. */
  address: string;
  readonly #first: string;
  #others: string[] = [];
  #ticket?: string;
  /** Starts at random, so that the clients of a node that dies don't all turn to the same one. */
  #turn = Math.floor(Math.random() * 2 ** 16);
  #redirects = 0;
  #attempts = 0;
  #timeouts = 0;
  #settledMs?: number;

  constructor(first: string) {
    this.#first = this.address = first;
  }

  get helloTimeoutMs(): number {
    return HELLO_TIMEOUT_MS * (1 + this.#timeouts);
  }

  /** By this a guest keeps its name, and so its avatar, from node to node. It goes only where a token may. */
  get ticket(): string | undefined {
    return mayCarryToken(this.#first, this.address) ? this.#ticket : undefined;
  }

  /** Takes the result of a `hello`. */
  learn({ nodes, ticket }: { nodes?: readonly NodeAddress[]; ticket?: string }): void {
    this.#ticket = ticket ?? this.#ticket;
    if (!Array.isArray(nodes)) return;
    this.isCluster = true;
    const usable = nodes.slice(0, MAX_NODES).flatMap((node) => {
      try {
        return [nodeAddress(this.#first, this.hasToken, node)];
      } catch {
        return [];
      }
    });
    if (usable.length) this.#others = usable.filter((address) => address !== this.#first);
  }

  settle(): void {
    this.#redirects = this.#timeouts = 0;
    this.#settledMs = performance.now();
    if (!this.isCluster) this.#attempts = 0;
  }

  /**
   * Chooses the next address, after a connection that ended for this cause, and returns the pause before dialling it.
   * Throws if the cause is a redirect that must not be followed.
   */
  advance(cause: TumbleError): number {
    if (this.#settledMs !== undefined && performance.now() - this.#settledMs >= CALM_MS) this.#attempts = 0;
    this.#settledMs = undefined;
    if (cause.code === "timeout") this.#timeouts++;
    const wasRedirected = this.#redirects > 0;
    const redirects = cause.node ? this.#redirects + 1 : 0;
    this.#redirects = 0;
    // A certificate won't be any better the next time, and there is no way to this world but through that node.
    if (wasRedirected && cause.isUntrusted) throw cause;
    if (!cause.node) {
      // The first stays among them, since it may be a load balancer that outlives all the rest.
      const known = [...this.#others, this.#first];
      this.address = known[this.#turn++ % known.length];
      return this.#backOff();
    }

    if (redirects > MAX_REDIRECTS)
      throw new TumbleError(
        "moved",
        `gave up after ${MAX_REDIRECTS} redirects in a row, the last to ${cause.node.address}`,
      );
    this.address = nodeAddress(this.#first, this.hasToken, cause.node);
    this.#redirects = redirects;
    return redirects > PROMPT_REDIRECTS ? this.#backOff() : 0;
  }

  /** Exponential backoff with jitter, so that a server's clients don't all come back at once. */
  #backOff(): number {
    const { first, longest } = this.isCluster ? PAUSES_MS.cluster : PAUSES_MS.server;
    return Math.min(first * 2 ** this.#attempts++, longest) * (0.5 + Math.random() / 2);
  }
}
