// The client against the real server, over TCP.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { test } from "node:test";
import msgpack from "msgpack-lite";
import { connect, dialTcp, TumbleError } from "../../clients/js/dist/node.js";
import {
  assertClose,
  box,
  eventually,
  GROUND,
  PATIENCE_MS,
  ROOT,
  SPACE,
  scratch,
  seeded,
  serve,
  sphere,
  TUMBLE,
  token,
} from "./harness.js";

const AVATARS = { ...SPACE, avatar: { shape: sphere(0.5), mass: 10 } };

async function join(t, server, options = {}) {
  const client = await connect({ address: server.address, timeoutMs: PATIENCE_MS, ...options });
  t.after(() => client.close());
  return client;
}

async function stepAndSee(client, ticks, admin = client) {
  const { tick } = await admin.world.step({ ticks });
  await eventually(() => client.bodies.tick === tick);
}

test("the typed methods are those of the server as built", async (t) => {
  const folder = scratch(t);
  const table = execFileSync(TUMBLE, ["reference", "--json"]);
  writeFileSync(`${folder}/commands.json`, table);
  execFileSync(process.execPath, [`${ROOT}/clients/js/generate.js`, `${folder}/commands.json`, `${folder}/out.ts`]);
  const isCurrent = readFileSync(`${folder}/out.ts`).equals(readFileSync(`${ROOT}/clients/js/src/generated.ts`));
  assert.ok(isCurrent, "run `tumble reference --json > docs/commands.json`, and build the client again");
  const client = await join(t, await serve(t));
  for (const { name } of JSON.parse(table).methods) {
    const path = name.replace(/^avatar\./, "avatars.").split("."); // `client.avatar` is the id of its own
    assert.equal(typeof path.reduce((owner, key) => owner[key], client), "function", name);
  }
});

test("calls, batches and sends act in order, and refusals name their cause", async (t) => {
  const client = await join(t, await serve(t, { settings: SPACE }));
  const made = client.body.create({ bodies: [{ name: "brick", shape: box(1, 2, 3), mass: 12, owner: undefined }] });
  client.send("body.impulse", { body: "brick", impulse: [24, 0, 0] });
  const seq = client.send("body.impulse", { body: "nobody" });
  const refusal = client.next("refusal");
  const [stepped, missing, state] = await client.batch([
    ["world.step", { ticks: 30 }],
    ["body.info", { body: 7 }],
    ["body.get", {}],
  ]);
  assert.deepEqual([(await made).ids, stepped.tick], [[1], 30]);
  assertClose(state.position, [1, 0, 0], 1e-6);
  assert.ok(missing instanceof TumbleError && missing.code === "not_found" && missing.method === "body.info");
  assert.deepEqual({ ...(await refusal) }, { name: "TumbleError", code: "not_found", method: "body.impulse", seq });
  await assert.rejects(client.body.force({ body: 1, troque: [0, 0, 0] }), { code: "bad_request", message: /torque/ });
  await assert.rejects(client.body.set({ body: 1, data: () => {} }), { code: "bad_request", method: "body.set" });
});

test("typed arrays of any kind mean their numbers", async (t) => {
  const client = await join(t, await serve(t, { settings: SPACE }));
  const vertices = [0, 0, 0, 3, 0, 0, 0, 2, 0, 0, 0, 1];
  const triangles = [0, 2, 1, 0, 1, 3, 0, 3, 2, 1, 2, 3];
  const kinds = [
    [Float32Array, Uint32Array],
    [Float64Array, Uint16Array],
    [Uint8Array, Uint8Array],
    [Int16Array, Int32Array],
  ];
  for (const [Vertices, Triangles] of kinds) {
    const shape = { type: "mesh", vertices: Vertices.from(vertices), triangles: Triangles.from(triangles) };
    assertClose((await client.shape.define({ name: Vertices.name, shape })).volume, 1, 1e-6);
  }
  const body = { shape: box(1), position: Float32Array.of(1, 2, 3), data: { points: Float32Array.of(4) } };
  await client.body.create({ bodies: [body] });
  const { position, data } = await client.body.info({ body: 1 });
  assert.deepEqual([position, data], [[1, 2, 3], { points: [4] }]);
});

test("a saved world of many chunks goes out and back whole", async (t) => {
  const bodies = [{ shape: box(1), repeat: { count: [50, 1, 50], step: [2, 0, 2] } }];
  const client = await join(t, await serve(t, { settings: SPACE, bodies }));
  const { state } = await client.world.save();
  assert.ok(state.length > 3 * 65536);
  await client.world.create({ name: "copy", state });
  const hashOf = async (world) => (await client.world.info({ world, hash: true })).hash;
  assert.equal(await hashOf("copy"), await hashOf("main"));
});

for (const [format, positionError, rotationError] of [
  ["plain", 0, 1e-7],
  ["packed", 1 / 1024, 3e-3],
]) {
  test(`the ${format} mirror follows a pile through births, deaths and teleports`, async (t) => {
    const crates = { shape: box(0.8), position: [0, 1, 0], angular_velocity: [3, 1, -2] };
    const bodies = [GROUND, { ...crates, repeat: { count: [3, 4, 3], step: [1.1, 1.5, 1.1] } }];
    const client = await join(t, await serve(t, { settings: { paused: true }, bodies }));
    const held = new Set();
    client.on("enter", ({ id }) => held.add(id));
    client.on("leave", ({ id }) => assert.ok(held.delete(id)));
    await client.subscribe({ format, rate: 60, window: 2 });
    const random = seeded(2);
    for (let round = 0; round < 20; round++) {
      client.send("body.create", { bodies: [{ ...crates, position: [random(), 8, random()] }] });
      client.send("body.remove", { bodies: [2 + round] });
      const seq = client.send("body.set", { body: 30, position: [9e6 * random(), 1, 0] });
      await stepAndSee(client, 1 + Math.floor(9 * random()));
      const { ids, position, rotation } = await client.body.get();
      assert.deepEqual([[...held], client.bodies.seq], [ids, seq]);
      for (const [i, id] of ids.entries()) {
        const body = client.bodies.get(id);
        const want = rotation.slice(4 * i, 4 * i + 4);
        const sign = Math.sign(want.reduce((sum, part, k) => sum + part * body.rotation[k], 0));
        assertClose(body.position, position.slice(3 * i, 3 * i + 3), positionError);
        assertClose(
          body.rotation.map((part) => sign * part),
          want,
          rotationError,
        );
        assert.equal(body.velocity === undefined, format === "packed");
      }
    }
  });
}

test("a running world is drawn where its bodies were at the render tick", async (t) => {
  const bodies = [{ shape: box(1), velocity: [6, 0, 0] }];
  const client = await join(t, await serve(t, { settings: { gravity: [0, 0, 0] }, bodies }));
  await client.subscribe({ format: "packed" });
  const first = client.bodies.tick;
  await eventually(() => {
    const tick = client.renderTick();
    const isInTrail = tick >= first && tick > client.bodies.tick - 40;
    if (isInTrail) assertClose(client.bodies.get(1).poseAt(tick).position[0], tick / 10, 2e-3);
    return isInTrail && tick > first + 20 && !Number.isInteger(tick);
  });
  assert.ok(client.roundTripMs > 0 && client.serverTick() > first + 20);
});

test("subscribe waits for the last piece of a view", async (t) => {
  const encode = (snapshot) => msgpack.encode([2, "snapshot", [{ tick: 0, seq: 0, ...snapshot }]]);
  let deliver;
  const dial = (address, events) => {
    deliver = events.message;
    const isSnapshot = (message) => msgpack.decode(message)[1] === "snapshot";
    return dialTcp(address, { ...events, message: (message) => isSnapshot(message) || deliver(message) });
  };
  const client = await join(t, await serve(t, { settings: SPACE }), { dial });
  let isResolved = false;
  const subscribed = client.subscribe().then(() => {
    isResolved = true;
  });
  await client.ping();
  deliver(encode({ number: 1, reset: true, more: true }));
  await client.ping();
  assert.deepEqual([isResolved, client.bodies.complete], [false, false]);
  deliver(encode({ number: 2 }));
  await subscribed;
  assert.ok(client.bodies.complete);
});

test("events come in order, once", async (t) => {
  const gate = { shape: box(1), motion: "static", sensor: true, position: [2, 0, 0] };
  const bodies = [gate, { shape: sphere(0.2), velocity: [4, 0, 0] }];
  const client = await join(t, await serve(t, { settings: SPACE, bodies }));
  const events = [];
  client.on("event", ({ type, a, b }) => type.startsWith("sensor") && events.push([type, a, b]));
  await client.subscribe();
  await stepAndSee(client, 60);
  assert.deepEqual(events, [
    ["sensor_enter", 1, 2],
    ["sensor_exit", 1, 2],
  ]);
});

test("a token gives its role and world; a message too large for it is refused without a disconnection", async (t) => {
  const server = await serve(t, {}, { guest: "none" });
  await assert.rejects(join(t, server), { code: "forbidden" });
  const admin = await join(t, server, { token: token({ sub: "op", role: "admin" }) });
  await admin.world.create({ name: "den", settings: AVATARS });
  const player = await join(t, server, {
    token: `${token({ sub: "ann", role: "player", world: "den" })}\n`,
    avatar: true,
  });
  assert.deepEqual([player.session.role, player.worldName, player.avatar], ["player", "den", 1]);
  await assert.rejects(player.body.get({ bodies: Array(70000).fill(1) }), { code: "limit" });
  assert.deepEqual((await player.body.get()).ids, [1]);
  await assert.rejects(join(t, server, { token: token({ sub: "op", role: "admin" }), world: "x" }), {
    code: "not_found",
  });

  await player.subscribe();
  assert.equal(player.bodies.get(1).owner, "ann");
  const left = player.next("left");
  await admin.world.destroy({ name: "den" });
  assert.deepEqual([await left, player.bodies.size, player.state], ["den", 0, "open"]);
});

test("after a restart it joins and subscribes again, following its new avatar", async (t) => {
  const far = { shape: box(1), position: [500, 0, 0] };
  const server = await serve(t, { settings: AVATARS, bodies: [far] });
  const client = await join(t, server);
  await client.body.create({ bodies: [far, far] });
  await client.world.join({ name: "main", avatar: true });
  await client.subscribe({ format: "packed", area: { follow: client.avatar, radius: 10 } });
  await eventually(() => client.bodies.get(4));

  const lost = client.next("disconnect");
  await server.stop();
  assert.equal((await lost).code, "unavailable");
  await assert.rejects(client.ping(), { code: "connection" });
  assert.deepEqual([client.send("body.remove", { bodies: [1] }), client.bodies.size], [0, 1]);
  await Promise.all([client.next("reconnect"), server.start()]);
  await eventually(() => client.bodies.get(2));
  assert.deepEqual([client.avatar, client.bodies.size, (await client.world.info()).bodies], [2, 1, 2]);
});

test("after a reset it gets a new avatar", async (t) => {
  const client = await join(t, await serve(t, { settings: AVATARS }), { avatar: true });
  await client.subscribe();
  await client.world.reset({ settings: AVATARS, bodies: [{ shape: box(1), position: [9, 0, 0] }] });
  await eventually(() => client.avatar === 2 && client.bodies.get(2)?.owner === client.session.player);
});

test("a reconnection asks for the token again, and a refusal of it is final", async (t) => {
  const server = await serve(t, {}, { guest: "none" });
  const tokens = [{}, {}, { exp: 1 }].map((claims, i) => token({ sub: `p${i}`, role: "player", ...claims }));
  let wire;
  const dial = (address, events) => {
    wire = dialTcp(address, events);
    return wire;
  };
  const client = await join(t, server, { token: async () => tokens.shift(), dial });
  const pending = client.ping();
  wire.abort();
  await assert.rejects(pending, { code: "connection", method: "ping" });
  await client.next("reconnect");
  assert.equal(client.session.player, "p1");
  wire.abort();
  assert.deepEqual([(await client.next("close")).code, client.state], ["forbidden", "closed"]);
});

test("a server that falls silent is noticed", async (t) => {
  const server = await serve(t);
  const open = () => join(t, server, { timeoutMs: 500, reconnect: false }).catch(() => undefined);
  const client = await eventually(open);
  server.signal("SIGSTOP");
  assert.equal((await client.next("close")).code, "timeout");
  await assert.rejects(join(t, server, { timeoutMs: 50 }), { code: "timeout" });
});

test("what was sent before a close is applied", async (t) => {
  const server = await serve(t);
  const [leaver, witness] = [await join(t, server), await join(t, server)];
  for (let i = 0; i < 100; i++) leaver.send("body.create", { bodies: [{ ...GROUND, shape: box(1) }] });
  leaver.close();
  await eventually(async () => (await witness.world.info()).bodies === 100);
});

test("a bad address, a closed port and another kind of server each give a clear error", async (t) => {
  await assert.rejects(connect({ address: "http://127.0.0.1" }), { code: "bad_request", message: /want HOST:PORT/ });
  const other = createServer((socket) => socket.resume().end("HTTP/1.1 400 Bad Request\r\n\r\n")).listen(
    0,
    "127.0.0.1",
  );
  await once(other, "listening");
  t.after(() => other.close());
  const address = `127.0.0.1:${other.address().port}`;
  await assert.rejects(connect({ address }), { code: "protocol", message: /not MessagePack-RPC/ });
  await once(other.close(), "close");
  await assert.rejects(connect({ address }), { code: "connection", message: /ECONNREFUSED/ });
});

test("TLS verifies the certificate and its name", async (t) => {
  const [key, cert] = ["key", "cert"].map((name) => `${scratch(t)}/${name}`);
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 1".split(" ");
  execFileSync("openssl", [...request, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert], {
    stdio: "pipe",
  });
  const server = await serve(t, {}, { flags: ["--tls-cert", cert, "--tls-key", key] });
  const address = `tls://${server.address}`;
  const ca = readFileSync(cert);
  assert.equal((await join(t, { address }, { ca })).session.role, "admin");
  await assert.rejects(connect({ address }), /self.signed/);
  await assert.rejects(
    connect({ address: address.replace("127.0.0.1", "localhost"), ca }),
    /altnames|ECONNREFUSED ::1/,
  );
});
