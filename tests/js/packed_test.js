import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { PackedDecoder } from "../../clients/js/dist/node.js";
import { assertClose, ROOT, seeded } from "./harness.js";

const { streams, damaged } = JSON.parse(readFileSync(`${ROOT}/tests/vectors/packed.json`, "utf8"));

function decode(decoder, bytes) {
  const poses = [];
  decoder.decode(bytes, (id, position, rotation) => poses.push([id, ...position, ...rotation]));
  return poses;
}

test("the shared streams decode to their poses", () => {
  assert.ok(streams.length > 1);
  for (const { name, bins } of streams) {
    const decoder = new PackedDecoder();
    for (const { hex, poses } of bins) {
      const got = decode(decoder, Buffer.from(hex, "hex"));
      assert.equal(got.length, poses.length, name);
      for (const [i, pose] of poses.entries()) {
        assertClose(got[i].slice(0, 4), pose.slice(0, 4), 0);
        assertClose(got[i].slice(4), pose.slice(4), 1e-6);
      }
    }
  }
});

test("the shared damaged bins are refused", () => {
  assert.ok(damaged.length > 1);
  for (const { name, bins } of damaged) {
    const decoder = new PackedDecoder();
    for (const hex of bins.slice(0, -1)) decode(decoder, Buffer.from(hex, "hex"));
    assert.throws(() => decode(decoder, Buffer.from(bins.at(-1), "hex")), { code: "protocol" }, name);
  }
});

test("a flipped bit gives a refusal or well-formed poses", () => {
  const random = seeded(8);
  for (let round = 0; round < 400; round++) {
    const bins = streams[round % streams.length].bins.map(({ hex }) => Buffer.from(hex, "hex"));
    const victim = bins[Math.floor(random() * bins.length)];
    victim[Math.floor(random() * victim.length)] ^= 1 << Math.floor(random() * 8);
    const decoder = new PackedDecoder();
    let poses = [];
    try {
      poses = bins.flatMap((bin) => decode(decoder, bin));
    } catch (error) {
      assert.equal(error.code, "protocol", error.stack);
    }
    for (const pose of poses)
      assert.ok(pose.every(Number.isFinite) && Math.abs(Math.hypot(...pose.slice(4)) - 1) < 1e-9);
  }
});
