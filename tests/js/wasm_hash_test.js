// The core gives the same bits in WebAssembly as natively. tests/bench/hash_scene.c has the shapes and the scene.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { ROOT, TUMBLE } from "./harness.js";

const BAD_FILE = 8;

/** Runs a WASI program that takes no arguments and only prints. Node 18 has its own WASI only behind a flag. */
async function outputOf(file) {
  let text = "";
  const words = (address, count) => new Uint32Array(instance.exports.memory.buffer, address, count);
  const calls = {
    args_sizes_get(count, size) {
      words(count, 1)[0] = words(size, 1)[0] = 0;
      return 0;
    },
    args_get: () => 0,
    fd_write(_file, vectors, count, written) {
      const before = text.length;
      for (let i = 0; i < count; i++)
        text += Buffer.from(instance.exports.memory.buffer, ...words(vectors + 8 * i, 2)).toString("latin1");
      words(written, 1)[0] = text.length - before;
      return 0;
    },
    proc_exit: (status) => assert.fail(`it exited with ${status}: ${text}`),
  };
  const wasi_snapshot_preview1 = new Proxy(calls, { get: (known, name) => known[name] ?? (() => BAD_FILE) });
  const { instance } = await WebAssembly.instantiate(readFileSync(file), { wasi_snapshot_preview1 });
  instance.exports._start();
  return text;
}

test("shapes cook, and a scene with meshes, joints, a character and a vehicle steps, to the native hashes", async () => {
  const native = promisify(execFile)(`${dirname(TUMBLE)}/../tests/hash_scene`);
  const text = await outputOf(`${ROOT}/build-wasm/tests/hash_scene.wasm`);
  assert.match(text, /^[0-9a-f]{16} the stepped scene, with [1-9]\d+ contacts$/m);
  assert.equal(text, (await native).stdout);
});
