import { Client, type ClientOptions } from "./client.js";
import { dialWebSocket } from "./websocket.js";

export * from "./shared.js";
export { dialWebSocket };

/** Connects by WebSocket, and resolves once in the world. */
export function connect(options: ClientOptions = {}): Promise<Client> {
  return Client.open({ ...options, address: options.address ?? location.origin, dial: options.dial ?? dialWebSocket });
}
