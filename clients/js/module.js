// Builds the WebAssembly module, and copies it into dist/ beside the code that loads it.
// Usage: node module.js [--optional]
//
// npm runs this on a user's machine for an install from git. There the tools may be missing, and most programs don't
// predict, so with --optional a failure leaves an empty module, which `client.predict()` explains.
import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";

const top = new URL("../../", import.meta.url);
const dist = new URL("dist/", import.meta.url);
const cmake = (...words) =>
  spawnSync("cmake", words, { cwd: top, stdio: ["ignore", words[0] === "--build" ? 2 : "ignore", 2] }).status === 0;

mkdirSync(dist, { recursive: true });
if (cmake("--preset", "wasm") && cmake("--build", "--preset", "wasm")) {
  for (const name of ["tumble.wasm", "tumble.wasm.txt"])
    copyFileSync(new URL(`build-wasm/bin/${name}`, top), new URL(name, dist));
} else {
  console.error("tumble-client: the WebAssembly module could not be built; docs/javascript.md lists what it needs");
  if (process.argv.includes("--optional")) writeFileSync(new URL("tumble.wasm", dist), "");
  else process.exitCode = 1;
}
