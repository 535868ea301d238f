import { createRequire } from "node:module";
import { ROOT } from "./harness.js";

const { buildSync } = createRequire(`${ROOT}/clients/viewer/`)("esbuild");

/** One module for browsers, from source that may import the viewer's TypeScript and `tumble-client`. */
export function bundle(contents) {
  const stdin = { contents, resolveDir: `${ROOT}/clients/viewer/src` };
  return buildSync({ stdin, bundle: true, format: "esm", write: false }).outputFiles[0].text;
}
