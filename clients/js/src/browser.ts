import type { ClientOptions } from "./api.js";
import { Client } from "./client.js";
import { dialWebSocket } from "./websocket.js";

export * from "./shared.js";
export { dialWebSocket };

/** Connects by WebSocket, and resolves once in the world. */
export function connect(options: ClientOptions = {}): Promise<Client> {
  const address = options.address ?? location.origin;
  return Client.open({
    ...options,
    address: address.includes("://") ? address : `ws://${address}`,
    dial: options.dial ?? dialWebSocket,
  });
}
