/** A connection that carries whole messages. */
export interface Transport {
  send(message: Uint8Array): void;
  /** Sends what is waiting, then closes. */
  close(): void;
  /** Closes without waiting for the peer. */
  abort(): void;
  unsentBytes(): number;
  /** The bytes received so far, parts of messages included. A browser's WebSocket can't say. */
  receivedBytes?(): number;
}

export interface TransportEvents {
  open(): void;
  message(message: Uint8Array): void;
  /** `isUntrusted` says that the server's certificate was refused. */
  close(reason: string, isUntrusted?: boolean): void;
}

/** Starts a connection. It calls none of `events` before it has returned. */
export type Dial = (address: string, events: TransportEvents) => Transport;
