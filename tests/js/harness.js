// The real server on loopback. Run a test file alone with `node tests/js/NAME_test.js`, after `./dev test` has
// installed what it needs. E2E_BIN names another build's programs.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const TUMBLE = join(process.env.E2E_BIN ?? join(ROOT, "build/bin"), "tumble");
/** Only a failing test waits this long. */
export const PATIENCE_MS = 60_000;
const SECRET = "a secret that only these tests ever use";

export const SPACE = { paused: true, gravity: [0, 0, 0] };
export const box = (x, y = x, z = x) => ({ type: "box", size: [x, y, z] });
export const sphere = (radius) => ({ type: "sphere", radius });
export const GROUND = { shape: { type: "plane" }, motion: "static" };

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "tumble-js-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function token(claims) {
  const parts = [
    { alg: "HS256", typ: "JWT" },
    { exp: Math.floor(Date.now() / 1000) + 600, ...claims },
  ];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${createHmac("sha256", SECRET).update(signed).digest("base64url")}`;
}

/** Serves a scene, or a scene file, until the test ends. `stop` and `start` restart it on the same ports. */
export async function serve(t, scene = {}, { guest = "admin", flags = [] } = {}) {
  const folder = scratch(t);
  const file = typeof scene === "string" ? scene : join(folder, "scene.json");
  if (file !== scene) writeFileSync(file, JSON.stringify(scene));
  writeFileSync(join(folder, "secret"), SECRET);
  let child;
  const server = {
    address: "127.0.0.1:0",
    url: "http://127.0.0.1:0",
    async start() {
      const ports = ["--listen", server.address, "--http", server.url.split("//")[1]];
      const access = ["--guest", guest, "--secret-file", join(folder, "secret")];
      child = spawn(TUMBLE, ["serve", file, "--threads", "1", ...ports, ...access, ...flags]);
      let log = "";
      child.stderr.on("data", (text) => {
        log += text;
      });
      for await (const line of createInterface(child.stdout)) {
        if (line.startsWith("listening on")) server.address = /[\d.]+:\d+/.exec(line)[0];
        if (line.startsWith("viewer on")) return Object.assign(server, { url: line.split(" ")[2] });
      }
      assert.fail(`the server did not start: ${log}`);
    },
    signal: (name) => child.kill(name),
    async stop(signal = "SIGTERM") {
      if (child.kill(signal)) await once(child, "exit");
    },
  };
  t.after(() => server.stop("SIGKILL"));
  return server.start();
}

/** The URL of a PostgreSQL server that lasts until the test ends. */
export async function database(t) {
  const script = `import sys, postgres
database = postgres.Database()
print(database.url(), flush=True)
sys.stdin.read()
database.close()`;
  const child = spawn("/usr/bin/python3", ["-B", "-c", script], {
    cwd: join(ROOT, "tests/e2e"),
    stdio: ["pipe", "pipe", "inherit"],
  });
  t.after(async () => {
    child.stdin.end();
    await once(child, "exit");
  });
  for await (const line of createInterface(child.stdout)) return line;
  assert.fail("PostgreSQL did not start");
}

/** Resolves with the first true value that `condition` gives. */
export async function eventually(condition) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(10)) {
    const value = await condition();
    if (value) return value;
  }
  assert.fail(`never true: ${condition}`);
}

export function assertClose(got, want, tolerance) {
  const [gotList, wantList] = [[got].flat(), [want].flat()];
  const isClose = gotList.length === wantList.length && wantList.every((x, i) => Math.abs(gotList[i] - x) <= tolerance);
  assert.ok(isClose, `got ${got}; want ${want} within ${tolerance}`);
}

/** Numbers in [0, 1), by Park and Miller's generator. */
export function seeded(seed) {
  let state = seed;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}
