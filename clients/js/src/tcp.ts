import net from "node:net";
import tls from "node:tls";
import { TumbleError } from "./errors.js";
import { Framer } from "./framer.js";
import type { Transport, TransportEvents } from "./transport.js";

const ADDRESS = /^(?:(tcp|tls):\/\/)?(?:\[([^\]]+)\]|([^:/]+)):(\d{1,5})$/;
/** How long a closing socket may wait for its peer. */
const LINGER_MS = 2000;
const KEEP_ALIVE_MS = 15_000;

/** Takes `HOST:PORT` or `[IPV6]:PORT`, with `tcp://` or `tls://` in front or neither. TLS is always verified. */
export function dialTcp(address: string, events: TransportEvents, ca?: string | Uint8Array): Transport {
  const [, scheme, ipv6, host = ipv6, digits] = ADDRESS.exec(address) ?? [];
  const port = Number(digits);
  if (!(port >= 1 && port <= 65535))
    throw new TumbleError("bad_request", `address: got ${address}; want HOST:PORT, tcp://HOST:PORT or tls://HOST:PORT`);
  const servername = net.isIP(host) ? undefined : host;
  const socket: net.Socket =
    scheme === "tls"
      ? tls.connect({ host, port, servername, ca: ca && Buffer.from(ca), rejectUnauthorized: true }, events.open)
      : net.connect({ host, port }, events.open);
  const framer = new Framer();
  let reason = "the connection closed";
  socket.setNoDelay(true);
  socket.setKeepAlive(true, KEEP_ALIVE_MS);
  socket.on("data", (chunk) => {
    for (const pieces of framer.push(chunk)) events.message(pieces.length > 1 ? Buffer.concat(pieces) : pieces[0]);
  });
  socket.on("error", (error: NodeJS.ErrnoException) => {
    reason = `${address}: ${error.message || error.code}`;
  });
  socket.on("close", () => events.close(reason, Boolean((socket as tls.TLSSocket).authorizationError)));
  return {
    send(message) {
      // Commands sent in one turn of the event loop share a write.
      socket.cork();
      socket.write(message);
      process.nextTick(() => socket.uncork());
    },
    close: () => socket.setTimeout(LINGER_MS, () => socket.destroy()).end(),
    abort: () => socket.destroy(),
    unsentBytes: () => socket.writableLength,
    receivedBytes: () => socket.bytesRead,
  };
}
