// How both pages get in: WebGL, the token, and waiting for a server that is down.
import { type Client, type ClientOptions, connect, TumbleError } from "tumble-client";
import { View } from "./drawing/view.js";
import { element } from "./viewer/dom.js";

const TOKEN_KEY = "tumble.token";
const RETRY_MS = 1500;
/** Beside the page, which a proxy may serve under a path. */
const address = new URL("ws", location.href).href;

/** Without WebGL 2, it says so and gives nothing. */
export function openView(page: "viewer" | "game"): View | undefined {
  try {
    return new View(element("view"));
  } catch {
    element("banner").textContent = `The ${page} needs WebGL 2, which this browser lacks or has switched off.`;
    element("banner").hidden = false;
    return undefined;
  }
}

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

/** Another connection with the page's token, which ends when it is lost. */
export function connectOnce(): Promise<Client> {
  return connect({ address, token: keptToken, reconnect: false });
}
