import type { ServerErrorCode } from "./generated.js";

/** The server's codes, and the client's own three. A later server may add more. */
export type ErrorCode = ServerErrorCode | "connection" | "timeout" | "protocol" | (string & {});

export class TumbleError extends Error {
  override readonly name = "TumbleError";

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

/** Passes a TumbleError through, and gives anything else this code. */
export function asTumbleError(error: unknown, code: ErrorCode): TumbleError {
  if (error instanceof TumbleError) return error;
  return new TumbleError(code, error instanceof Error ? error.message : String(error));
}
