// A slow link on loopback.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { seeded } from "./harness.js";

/**
 * Carries TCP to `address` until the test ends. Each way takes half of the round trip, give or take half of the jitter,
 * and keeps its order. `drop` breaks every connection.
 */
export async function relay(t, address, { roundTripMs, jitterMs, seed = 1 }) {
  const random = seeded(seed);
  const sockets = new Set();
  const carry = (from, to) => {
    let queue = Promise.resolve();
    sockets.add(from.setNoDelay());
    from.on("data", (bytes) => {
      const due = new Promise((resolve) => setTimeout(resolve, roundTripMs / 2 + jitterMs * (random() - 0.5)));
      queue = queue.then(() => due).then(() => to.write(bytes));
    });
    from.on("error", () => {});
    from.on("close", () => queue.then(() => to.destroy()));
  };
  const [host, port] = address.split(":");
  const listener = createServer((near) => {
    const far = connect(Number(port), host);
    carry(near, far);
    carry(far, near);
  }).listen(0, "127.0.0.1");
  await once(listener, "listening");
  const drop = () => {
    for (const socket of sockets) socket.destroy();
    sockets.clear();
  };
  t.after(() => {
    listener.close();
    drop();
  });
  return { address: `127.0.0.1:${listener.address().port}`, drop };
}
