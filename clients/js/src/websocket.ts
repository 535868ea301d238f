import { TumbleError } from "./errors.js";
import type { Dial } from "./transport.js";

/** Takes `ws://` and `wss://` URLs, the viewer's `http://` or `https://` one, and a bare `HOST:PORT`. */
export const dialWebSocket: Dial = (address, events) => {
  const url = new URL(address.includes("://") ? address.replace(/^http/, "ws") : `ws://${address}`);
  if (!/^wss?:$/.test(url.protocol))
    throw new TumbleError("bad_request", `address: got ${address}; a browser needs a URL such as ws://127.0.0.1:7421`);
  if (url.pathname === "/") url.pathname = "/ws";
  const socket = new WebSocket(url);
  socket.binaryType = "arraybuffer";
  // Browsers don't tell a page why a handshake failed.
  let reason = `can't reach ${url}: the server is down, or needs --allow-origin for this page`;
  socket.onopen = () => {
    reason = "the connection closed";
    events.open();
  };
  socket.onmessage = ({ data }) => events.message(new Uint8Array(data));
  socket.onclose = () => events.close(reason);
  return {
    // Until `onclose` comes, a browser would drop the message and log an error.
    send: (message) => {
      if (socket.readyState < WebSocket.CLOSING) socket.send(message);
    },
    close: () => socket.close(),
    abort: () => socket.close(),
    unsentBytes: () => socket.bufferedAmount,
  };
};
