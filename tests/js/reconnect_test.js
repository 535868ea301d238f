// What a reconnection or a reset restores when the world has changed meanwhile, against the real server.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, dialTcp } from "../../clients/js/dist/node.js";
import { box, eventually, PATIENCE_MS, SPACE, scratch, serve, sphere, token } from "./harness.js";

const AVATARS = { ...SPACE, avatar: { shape: sphere(0.5), mass: 10 } };
const at = (x, name) => ({ shape: box(1), position: [x, 0, 0], name });
const ROW = [at(100, "leader"), at(103, "near"), at(106, "beside"), at(0, "origin"), at(500, "far")];
const names = (client) => [...client.bodies].map(({ name }) => name).sort();

async function join(t, server, options = {}) {
  const client = await connect({ address: server.address, timeoutMs: PATIENCE_MS, ...options });
  t.after(() => client.close());
  return client;
}

/** A client, what it has been told, and `outage`, which cuts it off while `change` runs and lets it settle again. */
async function joinUnreliably(t, server, options = {}) {
  let wire;
  let gate;
  const dial = (address, events) => {
    wire = dialTcp(address, events);
    return wire;
  };
  const client = await join(t, server, {
    dial,
    token: () => Promise.resolve(gate).then(() => options.identity?.()),
    ...options,
  });
  const told = [];
  client.on("refusal", ({ method, message }) => told.push(`${client.state} ${method}: ${message}`));
  client.on("left", (name) => told.push(`${client.state} left ${name}`));
  client.on("avatar", (id) => told.push(`${client.state} avatar ${id}`));
  async function outage(change) {
    const back = client.next("reconnect");
    gate = client.next("disconnect").then(change);
    wire.abort();
    await back;
    if (client.worldName) await eventually(() => client.bodies.complete);
  }
  return { client, told, outage };
}

for (const [kind, leader, near, beside] of [
  ["id", 1, 2, 3],
  ["name", "leader", "near", "beside"],
]) {
  test(`a removed precise body, given by ${kind}, is left out and the others stay precise`, async (t) => {
    const server = await serve(t, { settings: SPACE, bodies: ROW });
    const [admin, { client, told, outage }] = [await join(t, server), await joinUnreliably(t, server)];
    await client.subscribe({ format: "packed", precise: [near, beside] });
    await outage(() => admin.body.remove({ bodies: [2] }));
    assert.deepEqual(names(client), ["beside", "far", "leader", "origin"]);
    assert.deepEqual([client.bodies.get(3).velocity, client.bodies.get(1).velocity], [[0, 0, 0], undefined]);
    assert.deepEqual(told, [`open subscribe: precise: left out ${JSON.stringify([near])}, gone or out of sight`]);
  });

  test(`the area of a removed body, followed by ${kind}, stays where that was last seen`, async (t) => {
    const server = await serve(t, { settings: SPACE, bodies: ROW });
    const [admin, { client, told, outage }] = [await join(t, server), await joinUnreliably(t, server)];
    await client.subscribe({ area: { follow: leader, radius: 10 } });
    await admin.body.set({ body: 1, position: [497, 0, 0] });
    await eventually(() => client.bodies.get("far"));
    for (const change of [() => admin.body.remove({ bodies: [1] }), () => {}]) {
      await outage(change);
      assert.deepEqual(names(client), ["far"]);
      assert.match(told.splice(0).join("\n"), /^open subscribe: area.follow: .* stays where it was last seen$/);
    }
  });

  test(`a body followed by ${kind} is not confused with one that has its id after a reset`, async (t) => {
    const server = await serve(t, { settings: SPACE, bodies: ROW });
    const [admin, { client, told, outage }] = [await join(t, server), await joinUnreliably(t, server)];
    await client.subscribe({ area: { follow: leader, radius: 10 } });
    await outage(() => admin.world.reset({ settings: SPACE, bodies: [at(0, "other"), at(50, "leader")] }));
    assert.deepEqual([names(client), told], [["leader"], []]);
    await admin.world.reset({ settings: SPACE, bodies: [at(52, "here"), at(0, "other")] });
    await eventually(() => told.length && client.bodies.complete);
    assert.deepEqual(names(client), ["here"]);
  });
}

test("the area and precise move to each new avatar, even after a time with none", async (t) => {
  const server = await serve(t, { settings: AVATARS, bodies: [at(500, "far")] });
  const [admin, { client, told, outage }] = [await join(t, server), await joinUnreliably(t, server, { avatar: true })];
  await client.subscribe({ format: "packed", precise: [client.avatar], area: { follow: client.avatar, radius: 10 } });
  await outage(() => admin.world.reset({ settings: SPACE, bodies: [at(500, "far"), at(502, "impostor")] }));
  assert.deepEqual([names(client), told.length, told[0]], [[], 3, "open avatar undefined"]);
  told.length = 0;
  await outage(() => admin.world.set({ avatar: AVATARS.avatar, spawn_points: [[90, 0, 0]] }));
  assert.deepEqual([[...client.bodies].map(({ id }) => id), told], [[3], ["open avatar 3"]]);
});

test("a refused avatar still leaves snapshots", async (t) => {
  const server = await serve(t, { settings: AVATARS, bodies: [at(500, "far")] });
  const roles = ["player", "spectator"];
  const identity = () => token({ sub: "ann", role: roles.shift() });
  const { client, told, outage } = await joinUnreliably(t, server, { avatar: true, identity });
  await client.subscribe();
  await outage(() => {});
  assert.ok(client.bodies.get("far"));
  assert.deepEqual(told, ["open world.join: avatar: a spectator has none", "open avatar undefined"]);
});

test("a client whose world was destroyed while it was away neither sees nor changes another", async (t) => {
  const server = await serve(t, { settings: SPACE, bodies: ROW });
  const admin = await join(t, server);
  await admin.world.create({ name: "lab", settings: SPACE, bodies: [at(0, "mine")] });
  const { client, told, outage } = await joinUnreliably(t, server, { world: "lab" });
  await client.subscribe();
  for (const change of [() => admin.world.destroy({ name: "lab" }), () => {}]) {
    await outage(change);
    await assert.rejects(client.subscribe(), { code: "not_found" });
    client.send("body.remove", { bodies: [1] });
    await client.ping();
  }
  assert.deepEqual([client.bodies.size, (await admin.world.info()).bodies], [0, 5]);
  const refusal = "open body.remove: this client is in no world: use world.join";
  assert.deepEqual(told, ["open left lab", refusal, refusal]);
  await Promise.all([client.world.join({ name: "main" }), client.subscribe()]);
  assert.equal(client.bodies.size, 5);
});

test("a subscription made on hearing of a reset is not replaced by the old one", async (t) => {
  const server = await serve(t, { settings: AVATARS, bodies: ROW });
  const [admin, client] = [await join(t, server), await join(t, server, { avatar: true })];
  await client.subscribe();
  const narrowed = client.next("snapshot").then(() => client.subscribe({ area: { follow: "far", radius: 1 } }));
  await admin.world.reset({ settings: AVATARS, bodies: ROW });
  await narrowed;
  for (let i = 0; i < 4; i++) await client.ping();
  await eventually(() => client.bodies.complete);
  assert.deepEqual(names(client), ["far"]);
});

test("snapshots that overtake the response to their subscription are kept", async (t) => {
  const server = await serve(t, { settings: SPACE, bodies: ROW }, { flags: ["--data", scratch(t)] });
  const client = await join(t, server);
  for (let count = 6; count < 10; count++) {
    const made = client.body.create({ bodies: [at(-9 * count)] });
    await Promise.all([made, client.world.join({ name: "main" }), client.subscribe({ window: 1 })]);
    assert.equal(client.bodies.size, count);
  }
  const [, { tick }] = await client.batch([
    ["subscribe", { window: 1 }],
    ["world.step", { ticks: 20000 }],
  ]);
  await eventually(() => client.bodies.tick === tick);
});

test("a subscription with events_since misses no event in an outage, or says that it has", async (t) => {
  const server = await serve(t, { settings: SPACE });
  const { client, told, outage } = await joinUnreliably(t, server);
  const player = await join(t, server);
  const step = (ticks) => player.call("world.step", { ticks });
  const sensor = { shape: box(1), motion: "static", sensor: true };
  await player.call("body.create", { bodies: [sensor, { shape: sphere(0.1) }] });
  await step(1);

  const heard = [];
  client.on("event", ({ type }) => type.startsWith("sensor") && heard.push(type));
  await client.call("subscribe", { bodies: false, events_since: 0 });
  const moveTo = (x) => player.call("body.set", { body: 2, position: [x, 0, 0] });
  await outage(() => moveTo(9).then(() => step(5)));
  assert.deepEqual([heard, told], [["sensor_enter", "sensor_exit"], []]);

  await outage(() => moveTo(0).then(() => step(700)));
  assert.equal(heard.length, 2);
  assert.match(told.join(), /subscribe: events_since/);
});
