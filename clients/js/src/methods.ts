// Which world a method acts on, and what it does to a client's view.
import type { BatchCall, BatchResults } from "./api.js";
import { isElsewhere, TumbleError } from "./errors.js";
import type { BatchParams, BatchResult, CommonParams, ErrorNotice, Method } from "./generated.js";
import type { Link } from "./link.js";

/** Any node of a cluster answers these, whichever world the client is in. */
export const CLUSTER_METHODS: readonly string[] = [
  "hello",
  "world.list",
  "world.create",
  "world.destroy",
  "world.move",
  "node.list",
  "node.drain",
  "client.list",
  "client.kick",
];
export const WORLDLESS_METHODS = [...CLUSTER_METHODS, "ping", "world.join"];
export const VIEW_METHODS = ["world.join", "subscribe", "unsubscribe"];

/** Whether it is one of these methods, or a batch that holds one. */
export function invokes(methods: readonly unknown[], method: Method, params: CommonParams): boolean {
  const calls = method === "batch" ? (params as BatchParams).calls : [[method]];
  return Array.isArray(calls) && calls.some((call) => methods.includes(call?.[0]));
}

/** Each call's result or, in its place, a TumbleError. */
export function batchResults<Calls extends readonly BatchCall[]>(
  calls: Calls,
  results: BatchResult["results"],
): BatchResults<Calls> {
  return results.map(([error, result], i) => {
    const refusal = error as ErrorNotice | null;
    return refusal ? new TumbleError(refusal.code, refusal.message, calls[i][0]) : result;
  }) as BatchResults<Calls>;
}

/** The `world` that a command is to act on. A batch may instead name the same one in every call. */
export function namedWorld(method: Method, params: CommonParams & { calls?: unknown }): string | undefined {
  if (CLUSTER_METHODS.includes(method) || VIEW_METHODS.includes(method)) return undefined;
  const world = params.world ?? (Array.isArray(params.calls) ? params.calls[0]?.[1]?.world : undefined);
  return typeof world === "string" ? world : undefined;
}

/** The world that the server puts a new connection in. With a token that names one, `world.list` gives only that. */
export async function defaultWorld(link: Link): Promise<string | undefined> {
  const names = (await link.request("world.list", {})).worlds.map(({ name }) => name);
  if (names.includes("main")) return "main";
  const isInOne = await link.request("world.info", {}).then(Boolean, isElsewhere);
  return isInOne ? names[0] : undefined;
}
