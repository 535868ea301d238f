// msgpack-rpc-lite, as npm has it, knows nothing of Tumble.
import assert from "node:assert/strict";
import { test } from "node:test";
import rpc from "msgpack-rpc-lite";
import { assertClose, box, SPACE, serve } from "./harness.js";

test("an unmodified MessagePack-RPC client creates a body and pushes it", async (t) => {
  const [host, port] = (await serve(t, { settings: SPACE })).address.split(":");
  const client = rpc.createClient(Number(port), host);
  t.after(() => client.close());
  const call = async (method, params) => (await client.request(method, params))[0];

  assert.deepEqual((await call("body.create", { bodies: [{ shape: box(1), mass: 4 }] })).ids, [1]);
  await call("body.impulse", { body: 1, impulse: [8, 0, 0] });
  await call("world.step", { ticks: 90 });
  assertClose((await call("body.get", {})).position, [3, 0, 0], 1e-6);
});
