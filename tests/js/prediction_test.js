// `client.predict()` with the real module and server, over a slow link. How near it comes to the truth, tick by tick,
// is tested in simulated time by tests/clients/predictor, and measured in real time by tests/bench/prediction.js.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { connect } from "../../clients/js/dist/node.js";
import { launch, open } from "./browser.js";
import { bundle } from "./bundle.js";
import { assertClose, eventually, PATIENCE_MS, ROOT, SPACE, serve, sphere, token } from "./harness.js";
import { ball, car, FLOOR } from "./pitch.js";
import { relay } from "./relay.js";

const MODULE = readFileSync(`${ROOT}/clients/js/dist/tumble.wasm`);
const PUCK = { name: "puck", owner: "ann", shape: sphere(0.5), mass: 1, max_impulse: 100 };

/** An admin, and the player ann behind a relay. */
async function meet(t, scene) {
  const server = await serve(t, scene);
  const link = await relay(t, server.address, { roundTripMs: 100, jitterMs: 20 });
  const admin = await connect({ address: server.address });
  const client = await connect({ address: link.address, token: token({ sub: "ann", role: "player" }) });
  const refusals = [];
  client.on("refusal", (error) => refusals.push(error));
  t.after(() => {
    admin.close();
    client.close();
  });
  return { admin, client, link, refusals };
}

/** Advances, and resolves with the body, once that is predicted ahead of the newest snapshot. */
function predicted(client, prediction, name) {
  return eventually(() => {
    prediction.advance();
    const body = client.bodies.get(name);
    const ahead = prediction.tick - client.bodies.tick;
    return body && prediction.has(body) && ahead > 0 && ahead < 30 && body;
  });
}

test("input acts before the server has it, and the server then agrees", async (t) => {
  const far = { name: "far", shape: sphere(0.5), position: [0, 90, 0] };
  const { admin, client, refusals } = await meet(t, { settings: { gravity: [0, 0, 0] }, bodies: [PUCK, far] });
  const prediction = await client.predict();
  await client.subscribe({ format: "packed" });
  const puck = await predicted(client, prediction, "puck");

  // Nothing is awaited from here until the check, so nothing can have come from the server.
  client.send("body.impulse", { body: "puck", impulse: [1, 2, 0] });
  const request = client.body.impulse({ body: puck.id, impulse: [0, 0, 3] });
  for (const deadline = Date.now() + PATIENCE_MS; !prediction.velocityOf(puck)[2] && Date.now() < deadline; )
    prediction.advance();
  assertClose(prediction.velocityOf(puck), [1, 2, 3], 0);
  assert.deepEqual(puck.position, [0, 0, 0]);

  await request;
  await eventually(() => puck.position[2] > 1);
  await admin.world.set({ paused: true });
  const { tick, position } = await admin.body.get({ bodies: ["puck"] });
  await eventually(() => {
    prediction.advance();
    return prediction.tick === tick && Math.abs(prediction.poseOf(puck).position[2] - position[2]) < 1e-4;
  });
  assertClose(prediction.velocityOf(puck), [1, 2, 3], 0);
  assert.equal(prediction.has(client.bodies.get("far")), false);
  assertClose(prediction.poseOf(client.bodies.get("far")).position, far.position, 0.01);
  assert.deepEqual(refusals, []);
});

test("a predicted wheel is drawn where the server's is", async (t) => {
  const { admin, client } = await meet(t, {
    settings: { paused: true },
    bodies: [FLOOR, car("ann", 0, 0), ball(0, 9)],
  });
  await admin.vehicle.drive({ body: "ann", throttle: 1, steer: 0.8 });
  await admin.world.step({ ticks: 50 });
  await client.subscribe({});
  const prediction = await client.predict({ module: MODULE });
  await eventually(() => {
    prediction.advance();
    const body = client.bodies.get("ann");
    return prediction.has(body) && prediction.poseOf(body);
  });

  const body = client.bodies.get("ann");
  for (let wheel = 0; wheel < 4; wheel++) {
    const [got, want] = [prediction.wheelPoseOf(body, wheel), body.wheelPoseAt(wheel, 50)];
    assertClose(got.position, want.position, 0.003);
    assertClose(Math.abs(got.rotation.reduce((sum, x, i) => sum + x * want.rotation[i], 0)), 1, 1e-4);
  }
  assert.throws(() => prediction.wheelPoseOf(body, 4), RangeError);
});

test("it lasts through a lost link, a reset and a new subscription, and stops when told", async (t) => {
  const { admin, client, link, refusals } = await meet(t, { bodies: [FLOOR, car("ann", 0, 0)] });
  await client.subscribe({});
  const prediction = await client.predict({ radius: 5 });
  await predicted(client, prediction, "ann");

  const comesToPredict = async (name, x) => {
    await admin.body.create({ bodies: [{ ...ball(x, 0), name }] });
    await predicted(client, prediction, name);
  };
  link.drop();
  await client.next("reconnect");
  await comesToPredict("after the loss", 3);
  await admin.world.reset({ bodies: [FLOOR, PUCK] });
  await comesToPredict("after the reset", -3);
  await client.subscribe({ rate: 10 });
  await comesToPredict("after subscribing", 3);

  await prediction.stop();
  assert.equal((await client.next("snapshot")).prediction, undefined);
  prediction.advance();
  assert.equal(prediction.has(client.bodies.get("puck")), false);
  assert.deepEqual(refusals, []);
});

test("a missing module and bad options are refused with their causes, and the client goes on", async (t) => {
  const { client } = await meet(t, { settings: SPACE, bodies: [PUCK] });
  await client.subscribe({});
  await assert.rejects(client.predict({ module: "file:///no/such.wasm" }), {
    code: "unavailable",
    message: /such\.wasm/,
  });
  await assert.rejects(client.predict({ module: new Uint8Array() }), { message: /built without it/ });
  await assert.rejects(client.predict({ radius: -1 }), { code: "bad_request", message: /^predict\.radius/ });
  await client.subscribe({});
  await assert.rejects(client.subscribe({ bodies: false, predict: {} }), { message: /^predict: / });
  await assert.rejects(client.subscribe({ rate: 1, predict: {} }), { message: /^predict: .*rate/ });
});

test("a browser fetches the module only when it predicts, and that is under 600 kB gzipped", async (t) => {
  assert.ok(gzipSync(MODULE).length < 600_000);
  const server = await serve(t, { settings: SPACE, bodies: [PUCK] });
  const browser = await launch();
  t.after(() => browser.close());
  const page = await open(await browser.newContext(), `${server.url}/licenses.txt`);
  const fetched = [];
  page.on("request", (request) => fetched.push(new URL(request.url()).pathname));
  const body = bundle('export * from "tumble-client";');
  await page.route("**/client.js", (route) => route.fulfill({ contentType: "text/javascript", body }));

  const ann = token({ sub: "ann", role: "player" });
  await page.evaluate(async (token) => {
    globalThis.client = await (await import("/client.js")).connect({ token });
    await client.subscribe({});
  }, ann);
  assert.ok(!fetched.includes("/tumble.wasm"));
  await page.evaluate(async () => {
    globalThis.prediction = await client.predict();
  });
  assert.ok(fetched.includes("/tumble.wasm"));
  await eventually(() =>
    page.evaluate(() => {
      prediction.advance();
      return prediction.has(client.bodies.get("puck"));
    }),
  );
});
