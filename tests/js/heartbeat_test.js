// Telling a dead server or link from a long command, against the real server.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, dialTcp } from "../../clients/js/dist/node.js";
import { eventually, SPACE, serve } from "./harness.js";

/** Heartbeats may be a second apart, and the rest is for a machine that stalls. */
const TIMEOUT_MS = 4000;
/** Silence is checked once a second. */
const PAST_TIMEOUT_MS = TIMEOUT_MS + 1500;
const ENDLESS = { ticks: 2 ** 50 };

async function join(t, server, options = {}) {
  const settings = { address: server.address, timeoutMs: TIMEOUT_MS, reconnect: false, ...options };
  const client = await eventually(() => connect(settings).catch(() => undefined));
  t.after(() => client.close());
  return client;
}

/** As a browser's WebSocket, it shows only whole messages. `pass` may drop them, or hold them back. */
const dialThrough = (pass) => (address, events) => {
  const { receivedBytes: _, ...transport } = dialTcp(address, {
    ...events,
    message: (message) => pass(message, () => events.message(message)),
  });
  return transport;
};

test("a long step outlasts the timeout, until the link goes half-open or the server freezes", async (t) => {
  const server = await serve(t, { settings: SPACE });
  let isCut = false;
  const [cut, direct] = [
    await join(t, server, { dial: dialThrough((_, deliver) => isCut || deliver()) }),
    await join(t, server),
  ];
  const [cutStep, directStep] = [cut, direct].map((client) => client.world.step(ENDLESS).catch(({ code }) => code));
  await sleep(PAST_TIMEOUT_MS);
  assert.deepEqual([cut.state, direct.state], ["open", "open"]);
  isCut = true;
  assert.deepEqual([await cutStep, direct.state], ["timeout", "open"]);
  server.signal("SIGSTOP");
  assert.equal(await directStep, "timeout");
});

test("a large reply that is slow to arrive, and shows only once it has, is not silence", async (t) => {
  const bodies = [{ shape: { type: "sphere", radius: 0.5 }, repeat: { count: [50, 1, 50], step: [2, 0, 2] } }];
  let queue = Promise.resolve();
  const dial = dialThrough((message, deliver) => {
    queue = queue.then(() => message.length > 100_000 && sleep(PAST_TIMEOUT_MS)).then(deliver);
  });
  const client = await join(t, await serve(t, { settings: SPACE, bodies }), { dial });
  assert.ok((await client.world.save()).state.length > 100_000);
});
