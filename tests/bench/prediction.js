// Measures prediction in real time: its error through a relay, and what a replay costs in Chromium.
// Usage, after `./dev test` has installed what it needs: node tests/bench/prediction.js [accuracy] [replay]
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { connect } from "../../clients/js/dist/node.js";
import { launch, open } from "../js/browser.js";
import { bundle } from "../js/bundle.js";
import { box, ROOT, serve, sphere, token } from "../js/harness.js";
import { ball, car, FLOOR } from "../js/pitch.js";
import { relay } from "../js/relay.js";

const LINK = { roundTripMs: 100, jitterMs: 20 };
const FRAME_MS = 1000 / 60;
const TOLERANCE_M = 0.02;
const REPLAYED_TICKS = 12;

const percentile = (values, share) => [...values].sort((a, b) => a - b)[Math.floor((values.length - 1) * share)];
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const mm = (metres) => `${(1000 * metres).toFixed(2)} mm`;

/** Runs `work` with what the tests' helpers take, and cleans up after it. */
async function scoped(work) {
  const endings = [];
  try {
    return await work({ after: (ending) => endings.push(ending) });
  } finally {
    for (const ending of endings.reverse()) await ending();
  }
}

// ---- Accuracy

/** The server's own positions, at every tick. */
async function watch(t, server) {
  const admin = await connect({ address: server.address });
  t.after(() => admin.close());
  const ticks = new Map();
  admin.on("snapshot", ({ tick }) => ticks.set(tick, new Map([...admin.bodies].map((b) => [b.name, [...b.position]]))));
  await admin.subscribe({ rate: 60 });
  return ({ name, tick, position }) => {
    const [before, after] = [Math.floor(tick), Math.ceil(tick)].map((whole) => ticks.get(whole).get(name));
    return Math.hypot(...position.map((x, i) => x - before[i] - (tick % 1) * (after[i] - before[i])));
  };
}

async function player(t, server, name, seed) {
  const { address } = await relay(t, server.address, { ...LINK, seed });
  const client = await connect({ address, token: token({ sub: name, role: "player" }) });
  t.after(() => client.close());
  const prediction = await client.predict({ radius: 30 });
  await client.subscribe({ format: "packed" });
  const drawn = [];
  const draw = (...names) => {
    prediction.advance();
    for (const body of names.map((each) => client.bodies.get(each)))
      if (prediction.has(body))
        drawn.push({ name: body.name, tick: prediction.tick, position: prediction.poseOf(body).position });
  };
  return { client, prediction, drawn, draw };
}

async function frames(seconds, each) {
  const start = performance.now();
  for (let frame = 0; frame < (1000 * seconds) / FRAME_MS; frame++) {
    await sleep(start + frame * FRAME_MS - performance.now());
    each(frame);
  }
}

async function slalom(t, seed) {
  const server = await serve(t, { bodies: [FLOOR, car("ann", 0, 0), ball(0, -70)] });
  const errorOf = await watch(t, server);
  const { client, prediction, drawn, draw } = await player(t, server, "ann", seed);
  const me = client.bodies.get("ann");
  await frames(4, () => draw("ann"));

  const parked = prediction.poseOf(me).position[2];
  const [bytesBefore, leads] = [client.snapshotBytes, []];
  let framesToShow;
  drawn.length = 0;
  await frames(10, (frame) => {
    const [x, , z] = prediction.poseOf(me).position;
    const line = z > -45 ? 2 * Math.sin(z / 5) : 0;
    const steer = Math.max(-1, Math.min(1, 0.25 * (x - line) + 0.15 * prediction.velocityOf(me)[0]));
    client.send("vehicle.drive", { body: me.id, throttle: 1, steer });
    draw("ann", "ball");
    if (prediction.poseOf(me).position[2] < parked) framesToShow ??= frame;
    leads.push(prediction.tick - client.serverTick());
  });
  const bytes = client.snapshotBytes - bytesBefore;
  await sleep(500);
  if (client.bodies.get("ball").position[2] > -80) throw new Error("the car missed the ball");

  const errors = (name) => drawn.filter((shot) => shot.name === name).map(errorOf);
  const figures = (name) => `p99 ${mm(percentile(errors(name), 0.99))}, worst ${mm(percentile(errors(name), 1))}`;
  console.log(`slalom ${seed}: car ${figures("ann")}; ball ${figures("ball")}`);
  console.log(
    `  the throttle shows after ${framesToShow} frames; lead ${(mean(leads) * FRAME_MS).toFixed(0)} ms;`,
    `${(bytes / 10_000).toFixed(1)} kB/s`,
  );
}

/** Ann watches bob hit the ball. `strike` is called in each of his frames. */
async function secondPlayer(t, title, bob, strike) {
  const server = await serve(t, { bodies: [FLOOR, car("ann", 12, 0), bob, ball(0, 0)] });
  const errorOf = await watch(t, server);
  const [watcher, striker] = [await player(t, server, "ann", 1), await player(t, server, "bob", 2)];
  await frames(7, (frame) => {
    if (frame >= 180) strike(striker.client, frame - 180);
    watcher.draw("ball");
    striker.draw("ball");
  });
  await sleep(500);

  const shots = watcher.drawn.map((shot) => ({ tick: shot.tick, error: errorOf(shot) }));
  const wrong = shots.filter(({ error }) => error > TOLERANCE_M);
  const speed = Math.max(
    ...striker.drawn.slice(1).map(({ tick, position }, i) => {
      const before = striker.drawn[i];
      return (60 * Math.hypot(...position.map((x, k) => x - before.position[k]))) / Math.max(tick - before.tick, 0.5);
    }),
  );
  const settleMs = wrong.length ? (wrong.at(-1).tick - wrong[0].tick) * FRAME_MS : 0;
  console.log(
    `${title}: the ball leaves at ${speed.toFixed(1)} m/s; the watcher's is off by up to`,
    `${mm(Math.max(...shots.map(({ error }) => error)))}, and by over 2 cm for ${settleMs.toFixed(0)} ms`,
  );
}

async function accuracy() {
  for (const seed of [1, 2, 3]) await scoped((t) => slalom(t, seed));
  const drive = (steering) => (client, frame) =>
    client.send("vehicle.drive", { body: "bob", throttle: 1, steer: steering(frame) });
  await scoped((t) =>
    secondPlayer(
      t,
      "driven straight at it",
      car("bob", 0, 15),
      drive(() => 0),
    ),
  );
  const swerve = (frame) => (frame < 110 ? 0 : Math.sin((frame - 110) / 4));
  await scoped((t) => secondPlayer(t, "swerving as it hits", car("bob", 0, 15), drive(swerve)));
  const cue = { ...ball(0, 2.05), name: "bob", owner: "bob", max_impulse: 1000 };
  const kick = (client, frame) => frame || client.send("body.impulse", { body: "bob", impulse: [0, 0, -300] });
  await scoped((t) => secondPlayer(t, "kicked with no warning", cue, kick));
}

// ---- The cost of a replay

const wall = (x, z) => ({ shape: x ? box(1, 4, 30) : box(30, 4, 1), motion: "static", position: [x, 2, z] });
const ARENA = [FLOOR, wall(15, 0), wall(-15, 0), wall(0, 15), wall(0, -15)];
const many = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const loose = (i) => ({ shape: i % 2 ? sphere(0.6) : box(1, 1, 1), mass: 30 });
const link = (i) => ({ shape: box(0.3, 0.3, 0.9), mass: 5, position: [0, 0.4, 2.7 + i] });

/** Each has 20 dynamic bodies, and none sleeps. */
const REPLAY_SCENES = {
  "4 cars among 16 balls and crates": {
    bodies: [
      ...["ann", "bob", "cy", "di"].map((name, i) => car(name, 6 * i - 9, 5)),
      ...many(16, (i) => ({ ...loose(i), position: [4 * (i % 4) - 6, 0.7, -2 * (i >> 2)] })),
    ],
  },
  "a car beside a stack of 19 crates": {
    bodies: [
      car("ann", 0, 5),
      ...many(19, (i) => ({ ...loose(0), position: [-3 + 1.05 * (i % 4), 0.5 + (i >> 2), -3] })),
    ],
  },
  "a car towing a chain of 19 links": {
    bodies: [car("ann", 0, -10), ...many(19, (i) => ({ ...link(i - 10), name: `link ${i}` }))],
    joints: many(19, (i) => ({
      type: "ball",
      a: `link ${i}`,
      b: i ? `link ${i - 1}` : "ann",
      anchor: [0, 0.4, i - 7.8],
    })),
  },
};

/** The states and shapes that a player gets in 15 s. */
async function record(t, { bodies, joints }) {
  const settings = { paused: true, sleep: false };
  const server = await serve(t, { settings, bodies: [...ARENA, ...bodies], joints });
  const client = await connect({ address: server.address, token: token({ sub: "ann", role: "admin" }) });
  t.after(() => client.close());
  const states = [];
  client.on("snapshot", ({ tick, reset, prediction }) => states.push({ tick, reset, state: [...prediction.state] }));
  await client.subscribe({ predict: { radius: 50 } });
  for (const { name, vehicle } of bodies)
    if (vehicle) await client.vehicle.drive({ body: name, throttle: 0.5, steer: 0.7 });
  while (client.bodies.tick < 900) await Promise.all([client.world.step({ ticks: 3 }), client.next("snapshot")]);
  const shapes = {};
  for (const { shape } of client.bodies) shapes[shape] = [...(await client.shape.cooked({ name: shape })).cooked];
  return { server, states, shapes };
}

/** Runs in the page. Each state is restored, and stepped as far as a client that far ahead would. */
async function timeReplays({ states, shapes, ticks }) {
  const { Engine } = await import("/engine.js");
  const engine = await Engine.create(new Uint8Array(await (await fetch("/tumble.wasm")).arrayBuffer()));
  for (const [name, cooked] of Object.entries(shapes)) engine.takeShape(name, Uint8Array.from(cooked));
  const FIRST_MARGIN_TICKS = 3;
  return states.map(({ tick, reset, state }) => {
    const snapshot = { reset, prediction: { state: Uint8Array.from(state), applied: 0 } };
    const start = performance.now();
    engine.takeSnapshot(snapshot);
    const reached = engine.advance([tick / 60, tick + ticks - FIRST_MARGIN_TICKS - 0.001, 60], tick);
    const ms = performance.now() - start;
    if (Math.ceil(reached) !== tick + ticks || engine.bodies().length !== 20)
      throw new Error("it replayed something else");
    return ms;
  });
}

async function replay() {
  const module = readFileSync(`${ROOT}/clients/js/dist/tumble.wasm`);
  console.log(`the module: ${module.length} bytes, ${gzipSync(module).length} gzipped`);
  const body = bundle('export * from "../../js/src/engine.ts";');
  for (const [title, scene] of Object.entries(REPLAY_SCENES))
    await scoped(async (t) => {
      const { server, states, shapes } = await record(t, scene);
      const browser = await launch();
      t.after(() => browser.close());
      const page = await open(await browser.newContext(), `${server.url}/licenses.txt`);
      await page.route("**/engine.js", (route) => route.fulfill({ contentType: "text/javascript", body }));
      const times = await page.evaluate(timeReplays, { states, shapes, ticks: REPLAYED_TICKS });
      // In the first second the browser is still compiling.
      const warm = times.slice(20);
      console.log(
        `${title}: mean ${mean(warm).toFixed(2)} ms, p99 ${percentile(warm, 0.99).toFixed(1)} ms,`,
        `worst of the first second ${Math.max(...times.slice(0, 20)).toFixed(1)} ms;`,
        `${mean(states.map(({ state }) => state.length)).toFixed(0)} bytes a state`,
      );
    });
}

const parts = { accuracy, replay };
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts)) await parts[name]();
