// The parts of the client that need no server.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import { TickClock } from "../../clients/js/dist/clock.js";
import { Framer } from "../../clients/js/dist/framer.js";
import { Mirror } from "../../clients/js/dist/node.js";
import { assertClose, ROOT, seeded } from "./harness.js";

const { encode, ExtData } = createRequire(`${ROOT}/clients/js/`)("@msgpack/msgpack");

const aboutY = (angle, sign = 1) => [0, sign * Math.sin(angle / 2), 0, sign * Math.cos(angle / 2)];
const entry = (id, name) => ({ id, name, shape: "s", motion: "dynamic" });
const at = (tick, x, rotation = aboutY(0), more = {}) => {
  const still = { velocity: [0, 0, 0], angular_velocity: [0, 0, 0] };
  return { tick, seq: 0, ids: [1], position: [x, 0, 0], rotation, ...still, ...more };
};

function bodyAfter(first, ...snapshots) {
  const mirror = new Mirror();
  for (const snapshot of [{ ...first, reset: true, enter: [entry(1)] }, ...snapshots]) mirror.apply(snapshot);
  return mirror.get(1);
}

test("poses go straight and turn steadily the short way, and are never extrapolated", () => {
  const body = bodyAfter(at(10, 1e7), at(14, 1e7 + 2, aboutY(2, -1)));
  assertClose(body.poseAt(11).position, [1e7 + 0.5, 0, 0], 1e-9);
  assertClose(body.poseAt(11).rotation, aboutY(0.5), 1e-12);
  assert.equal(body.poseAt(0).position[0], 1e7);
  assert.equal(body.poseAt(99).position[0], 1e7 + 2);
});

test("a body that rested starts moving at the snapshot before, not at its last record", () => {
  const body = bodyAfter(at(0, 0), { tick: 300, seq: 0 }, at(303, 3));
  assert.equal(body.poseAt(299).position[0], 0);
  assertClose(body.poseAt(301).position[0], 1, 1e-12);
});

test("a teleport is a jump", () => {
  const body = bodyAfter(at(0, 0), at(3, 50, aboutY(0), { teleported: [1] }), at(6, 53));
  assert.equal(body.poseAt(2.99).position[0], 0);
  assertClose(body.poseAt(4).position[0], 51, 1e-12);
});

test("the trail keeps the last 16 poses", () => {
  const body = bodyAfter(...Array.from({ length: 50 }, (_, tick) => at(tick, 2 * tick)));
  assertClose(body.poseAt(34.5).position[0], 69, 1e-12);
  assert.equal(body.poseAt(3).position[0], 68);
});

test("names follow their bodies through a swap and a removal", () => {
  const mirror = new Mirror();
  mirror.apply({ tick: 0, enter: [entry(1, "a"), entry(2, "b")] });
  mirror.apply({ tick: 1, enter: [entry(1, "b"), entry(2, "a")] });
  assert.deepEqual([mirror.get("a").id, mirror.get("b").id], [2, 1]);
  const { gone } = mirror.apply({ tick: 2, removed: [2, 9] });
  assert.deepEqual([gone.length, mirror.get("a"), mirror.size], [1, undefined, 1]);
});

test("a snapshot that contradicts itself is refused", () => {
  assert.throws(() => new Mirror().apply(at(0, 0)), /has not entered/);
  assert.throws(() => bodyAfter(at(0, 0, [0, 0, 1])), /differ in length/);
});

/** The render tick at 60 frames a second, given snapshots at 20 a second that are each up to 40 ms late. */
function render(tickAt, seconds) {
  const random = seeded(3);
  const clock = new TickClock();
  const frames = [];
  for (let frame = 1, sent = 0, newest = 0, dueS = 0; frame <= 60 * seconds; frame++) {
    for (; dueS <= frame / 60; dueS = ++sent / 20 + 0.04 * random()) {
      newest = Math.floor(tickAt(sent / 20));
      clock.hear(dueS, newest);
    }
    frames.push({ tick: clock.renderTick(frame / 60, 0.1, newest), truth: tickAt(frame / 60) });
  }
  return frames;
}

for (const rate of [60, 35]) {
  test(`the render tick runs evenly through jitter, at ${rate} ticks a second`, () => {
    const frames = render((timeS) => rate * timeS, 10).slice(300);
    for (const [i, { tick, truth }] of frames.slice(1).entries()) {
      assertClose(tick - frames[i].tick, rate / 60, (0.12 * rate) / 60);
      assertClose((truth - tick) / rate, 0.115, 0.04);
    }
  });
}

test("the render tick comes to rest on a pause, and picks up after it", () => {
  const frames = render((timeS) => 60 * (Math.min(timeS, 2) + Math.max(timeS - 5, 0)), 9);
  assert.equal(frames[4 * 60].tick, 120);
  assertClose(frames.at(-1).truth - frames.at(-1).tick, 7, 2.5);
  assert.ok(frames.every(({ tick }, i) => !i || tick >= frames[i - 1].tick));
});

test("the framer finds every kind of value, however the stream is cut", () => {
  const sizes = [0, 1, 2, 4, 8, 15, 16, 31, 32, 255, 256, 65536];
  const numbers = [1, 200, 6e4, 4e9, 2 ** 40, -1, -100, -3e4, -2e9, -(2 ** 40), 0.1];
  const messages = [
    ...[null, true, false, ...numbers, [numbers, { a: [[], {}] }]].map((value) => encode(value)),
    encode(0.5, { forceFloat32: true }),
    ...sizes.flatMap((size) => {
      const bytes = new Uint8Array(size).fill(0x91);
      const map = Object.fromEntries([...bytes.keys()].map((i) => [`k${i}`, 1]));
      return [bytes, "x".repeat(size), [...bytes], map, new ExtData(1, bytes)].map((value) => encode(value));
    }),
  ].map((bytes) => Buffer.from(bytes));
  const stream = Buffer.concat(messages);
  const random = seeded(5);
  for (const longest of [6, 1e5]) {
    const framer = new Framer();
    const found = [];
    for (let start = 0, end = 0; start < stream.length; start = end) {
      end += Math.ceil(random() * longest);
      for (const pieces of framer.push(stream.subarray(start, end))) found.push(Buffer.concat(pieces));
    }
    assert.deepEqual(found, messages);
  }
});
