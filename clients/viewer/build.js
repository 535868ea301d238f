// Bundles the two pages into dist/, which the server's build embeds.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { buildSync } from "esbuild";

const { outputFiles } = buildSync({
  entryPoints: {
    viewer: "src/viewer/main.ts",
    game: "src/game/main.ts",
  },
  chunkNames: "shared",
  outdir: "dist",
  bundle: true,
  splitting: true,
  minify: true,
  format: "esm",
  target: "es2022",
  write: false,
});
const notice = (name, file) => `${name}\n\n${readFileSync(`../node_modules/${name}/${file}`, "utf8")}`;
const files = new Map([
  ...outputFiles.map(({ path, text }) => [basename(path), text]),
  ...readdirSync("public").map((name) => [name, readFileSync(`public/${name}`, "utf8")]),
  ["licenses.txt", [notice("three", "LICENSE"), notice("@msgpack/msgpack", "LICENSE")].join("\n")],
]);

// An unchanged file keeps its date, so that the server isn't linked again.
mkdirSync("dist", { recursive: true });
for (const name of readdirSync("dist")) {
  if (files.get(name) === readFileSync(`dist/${name}`, "utf8")) files.delete(name);
  else rmSync(`dist/${name}`);
}
for (const [name, text] of files) writeFileSync(`dist/${name}`, text);
