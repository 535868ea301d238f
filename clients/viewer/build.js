// Bundles the two pages and the game's backend into dist/, which the server's build embeds.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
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
const backend = buildSync({
  entryPoints: ["src/game/node.ts"],
  alias: { "tumble-client": "../js/src/node.ts" },
  bundle: true,
  platform: "node",
  mainFields: ["module", "main"],
  format: "esm",
  target: "node18",
  write: false,
});
const EXAMPLES = "../../docs/examples";

/** The vertices and faces of one of the examples' OBJ files, since a command can't name a file. */
function readModel(file) {
  const rows = readFileSync(join(EXAMPLES, file), "utf8")
    .split("\n")
    .map((line) => line.trim().split(/\s+/));
  const numbersOf = (kind) =>
    rows.filter(([first]) => first === kind).map((row) => row.slice(1).map(Number.parseFloat));
  const fan = ([first, ...rest]) => rest.slice(1).flatMap((corner, i) => [first - 1, rest[i] - 1, corner - 1]);
  return { vertices: numbersOf("v").flat(), triangles: numbersOf("f").flatMap(fan) };
}

function readExample(name) {
  const inline = (_, value) => (value?.file ? { ...value, file: undefined, ...readModel(value.file) } : value);
  return [basename(name, ".json"), JSON.parse(readFileSync(join(EXAMPLES, name), "utf8"), inline)];
}

const examples = readdirSync(EXAMPLES).filter((name) => name.endsWith(".json"));
const notice = (name, file) => `${name}\n\n${readFileSync(`../node_modules/${name}/${file}`, "utf8")}`;
const notices = ["three", "@msgpack/msgpack", "@noble/hashes"].map((name) => notice(name, "LICENSE"));
const moduleNotice = readFileSync("../js/dist/tumble.wasm.txt", "utf8");
const files = new Map([
  ...outputFiles.map(({ path, text }) => [basename(path), text]),
  ...readdirSync("public").map((name) => [name, readFileSync(`public/${name}`, "utf8")]),
  ["backend.mjs", backend.outputFiles[0].text],
  ["examples.json", JSON.stringify(Object.fromEntries(examples.map(readExample)))],
  ["tumble.wasm", readFileSync("../js/dist/tumble.wasm")],
  ["licenses.txt", [...notices, moduleNotice].join("\n")],
]);

// An unchanged file keeps its date, so that the server isn't linked again.
mkdirSync("dist", { recursive: true });
for (const name of readdirSync("dist")) {
  if (files.has(name) && readFileSync(`dist/${name}`).equals(Buffer.from(files.get(name)))) files.delete(name);
  else rmSync(`dist/${name}`);
}
for (const [name, text] of files) writeFileSync(`dist/${name}`, text);
