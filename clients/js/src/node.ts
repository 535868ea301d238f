import { readFile } from "node:fs/promises";
import type { ClientOptions } from "./api.js";
import { Client } from "./client.js";
import { fetchModule, type ModuleReader } from "./prediction.js";
import { dialTcp } from "./tcp.js";
import type { Dial } from "./transport.js";

export * from "./shared.js";
export { dialTcp };

export interface NodeOptions extends ClientOptions {
  /** PEM certificates to trust for `tls://`, in place of Node's. */
  ca?: string | Uint8Array;
}

const readModule: ModuleReader = (url) => (url.startsWith("file:") ? readFile(new URL(url)) : fetchModule(url));

/** Connects by TCP or TLS, and resolves once in the world. */
export function connect(options: NodeOptions = {}): Promise<Client> {
  const dial: Dial = options.dial ?? ((address, events) => dialTcp(address, events, options.ca));
  return Client.open({ ...options, address: options.address ?? "127.0.0.1:7420", dial, readModule });
}
