import type { ErrorNotice, ServerErrorCode } from "./generated.js";
import type { NodeAddress } from "./route.js";

/** The server's codes, and the client's own three. A later server may add more. */
export type ErrorCode = ServerErrorCode | "connection" | "timeout" | "protocol" | (string & {});

export class TumbleError extends Error {
  override readonly name = "TumbleError";
  /** With the code `moved`: where the world is. */
  declare node?: NodeAddress;
  /** Whether the connection failed because the server's certificate was refused. */
  declare isUntrusted?: boolean;
  /** Whether an admin closed the connection. The message is then the reason. */
  declare isKick?: boolean;

  constructor(
    readonly code: ErrorCode,
    message: string,
    /** The method that was refused, if one was. */
    readonly method?: string,
    /** That of a refused `send`. */
    readonly seq?: number,
  ) {
    super(message);
  }
}

/** Makes one from the map that the server sent. */
export function errorFrom(fault: ErrorNotice & NodeAddress, method?: string): TumbleError {
  const error = new TumbleError(fault.code, fault.message, method, fault.seq);
  if (error.code === "moved" && fault.address) error.node = { address: fault.address, http: fault.http };
  return error;
}

/** Whether the error says that the world is on another node, or for now on none. */
export function isElsewhere({ code }: TumbleError): boolean {
  return code === "moved" || code === "unavailable";
}

/** Whether another attempt to connect, perhaps to another node, may fare better. */
export function mayPass(error: TumbleError): boolean {
  return isElsewhere(error) || error.code === "connection" || error.code === "timeout";
}

/** Passes a TumbleError through, and gives anything else this code. */
export function asTumbleError(error: unknown, code: ErrorCode): TumbleError {
  if (error instanceof TumbleError) return error;
  return new TumbleError(code, error instanceof Error ? error.message : String(error));
}

/** For a client of a cluster that has waited this long for its world, and last met this error. */
export function impatience({ message }: TumbleError, waitedMs: number): TumbleError {
  return new TumbleError("unavailable", `no node has served the world for ${waitedMs} ms: ${message}`);
}
