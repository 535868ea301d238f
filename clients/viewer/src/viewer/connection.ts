import { type Client, type ClientOptions, TumbleError } from "tumble-client";
import { enter, keepToken, keptToken } from "../entrance.js";
import { element, explain, setText, toast } from "./dom.js";

function showState(state: "open" | "waiting" | "closed", text: string, banner = ""): void {
  document.body.dataset.state = state;
  setText(element("state"), text);
  setText(element("banner"), banner);
  element("banner").hidden = !banner;
}

function askForToken(reason: string): void {
  const dialog = element<HTMLDialogElement>("token-dialog");
  setText(element("token-reason"), reason);
  if (!dialog.open) dialog.showModal();
}

function showRefusal(error: TumbleError): void {
  const isKeptOut = error.isKick || / is banned /.test(error.message);
  if (isKeptOut || (error.code !== "forbidden" && error.code !== "bad_request")) {
    showState("closed", "Not connected", `Not connected: ${error.message}.`);
    return;
  }
  const cause = /expired/.test(error.message) ? "it has expired" : "it is mistyped, or is for another server";
  showState("closed", "Not connected", "Not connected. The server wants a token.");
  askForToken(
    keptToken() ? `The server refused the token: ${cause}. Ask for a new one.` : "This server needs a token.",
  );
}

/** Connects, and keeps the page's account of the connection true. Never resolves if the server refuses the page. */
export async function openConnection(options: ClientOptions = {}): Promise<Client> {
  element("identity").onclick = () => askForToken("Leave it empty to be a guest.");
  element("token-cancel").onclick = () => element<HTMLDialogElement>("token-dialog").close();
  element("token-form").onsubmit = (event) => {
    event.preventDefault();
    keepToken(element<HTMLInputElement>("token").value);
    location.reload();
  };

  let client: Client;
  try {
    client = await enter(options, () => showState("waiting", "Connecting", "Can't reach the server. Trying again…"));
  } catch (error) {
    if (!(error instanceof TumbleError)) throw error;
    showRefusal(error);
    return new Promise(() => {});
  }
  const showOpen = (): void => {
    const { role, player } = client.session;
    showState("open", player.startsWith("#") ? `Guest · ${role}` : `${player} · ${role}`);
  };
  client.on("reconnect", showOpen);
  client.on("moved", showOpen);
  client.on("disconnect", ({ message }) =>
    showState("waiting", "Disconnected", `Disconnected: ${message}. Reconnecting…`),
  );
  client.on("close", (error) => error && showRefusal(error));
  client.on("refusal", (error) => error.code !== "not_found" && toast(explain(error)));
  showOpen();
  return client;
}
