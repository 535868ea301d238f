// How both pages get in: the token, and waiting for a server that is down.
import { type Client, type ClientOptions, connect, TumbleError } from "tumble-client";

const TOKEN_KEY = "tumble.token";
const RETRY_MS = 1500;

/** It lasts as long as the tab. An empty one makes a guest. */
export function keepToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token.trim());
}

export function keptToken(): string | undefined {
  return sessionStorage.getItem(TOKEN_KEY) || undefined;
}

/** A link may end in `#token=…`, which reaches no server's log. It is taken out of the address bar at once. */
function takeLinkedToken(): boolean {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return false;
  keepToken(token);
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

/** Tries until the server answers, and rejects if that answer is a refusal. */
export async function enter(options: ClientOptions, onFailure: (error: TumbleError) => void): Promise<Client> {
  takeLinkedToken();
  // A link that differs only after the # doesn't load the page again.
  addEventListener("hashchange", () => takeLinkedToken() && location.reload());
  const address = new URL("ws", location.href).href; // beside the page, which a proxy may serve under a path
  for (;;) {
    try {
      return await connect({ address, token: keptToken, ...options });
    } catch (error) {
      if (!(error instanceof TumbleError) || ["forbidden", "not_found", "bad_request"].includes(error.code))
        throw error;
      onFailure(error);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}
