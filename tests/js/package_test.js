// The package as a user gets it: packed, and installed outside the checkout.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { promisify } from "node:util";
import { PATIENCE_MS, ROOT, scratch, serve } from "./harness.js";
import { IN_A_BROWSER, samplesFor } from "./samples.js";

const TYPED_USE = `
import { connect, TumbleError, type Vec3 } from "tumble-client";
const client = await connect();
const { ids } = await client.body.create({ bodies: [{ shape: { type: "sphere", radius: 1 } }] });
const [info, rays] = await client.batch([["world.info", {}], ["query.ray", { rays: [] }]]);
if (info instanceof TumbleError || rays instanceof TumbleError) throw new Error();
export const facts: [number, number, Vec3 | undefined] = [ids[0], info.tick, rays.hits[0]?.point];
client.on("event", (event) => event.type === "sensor_enter");
for (const body of client.bodies) (await client.predict({ radius: 5 })).poseOf(body).position[0].toFixed();
// @ts-expect-error: a misspelt key
client.body.force({ body: 1, troque: [0, 0, 0] });
// @ts-expect-error: a short vector
client.send("body.impulse", { body: 1, impulse: [0, 0] });
// @ts-expect-error: no body
client.body.info({});
// @ts-expect-error: not in a batch
client.batch([["world.join", { name: "x" }]]);
// @ts-expect-error: a ray can miss
rays.hits[0].point;
`;

test("the packed client", async (t) => {
  const cwd = scratch(t);
  const run = async (program, ...words) => {
    const running = promisify(execFile)(program, words, { cwd, timeout: 2 * PATIENCE_MS });
    return (await running.catch(({ message, stdout }) => assert.fail(message + stdout))).stdout;
  };
  // It is built already, and other tests are using it. Its dependency is archived too, to need no registry.
  writeFileSync(`${cwd}/package.json`, '{"type": "module"}');
  await run("npm", "pack", "--ignore-scripts", `${ROOT}/clients/js`);
  await run("tar", "-czf", "msgpack.tgz", "-C", `${ROOT}/clients/node_modules/@msgpack`, "msgpack");
  const archives = readdirSync(cwd).filter((name) => name.endsWith(".tgz"));
  await run("npm", "install", "--offline", "--no-audit", ...archives.map((name) => `./${name}`));

  await t.test("runs the manual's samples, which print what their comments say", async (t) => {
    const server = await serve(t, `${ROOT}/docs/examples/playground.json`);
    const samples = samplesFor(server).filter(({ code }) => !code.startsWith(IN_A_BROWSER));
    assert.ok(samples.length >= 4);
    for (const { page, code } of samples) {
      writeFileSync(`${cwd}/sample.mjs`, code);
      const lines = (await run(process.execPath, "sample.mjs")).trim().split("\n");
      assert.ok(lines[0], `${page} printed nothing:\n${code}`);
      for (const [, promised] of code.matchAll(/console\.log\(.*\); \/\/ (.*)/g))
        assert.ok(lines.includes(promised), `${page}: want ${promised} among ${lines}`);
    }
  });

  await t.test("has types that take right use and catch wrong", async () => {
    writeFileSync(`${cwd}/use.ts`, TYPED_USE);
    const flags = "--strict --noEmit --skipDefaultLibCheck --target es2022 --lib es2022 --module nodenext".split(" ");
    await run(`${ROOT}/clients/node_modules/.bin/tsc`, ...flags, "use.ts");
  });
});
