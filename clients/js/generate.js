// Turns the server's command table (`tumble reference --json`) into typed methods.
// Usage: node generate.js COMMANDS.json OUT.ts
import { readFileSync, writeFileSync } from "node:fs";

const PLAIN_TYPES = {
  bool: "boolean",
  integer: "number",
  number: "number",
  vector: "Vec3",
  rotation: "Quat",
  text: "string",
  id: "Id",
  bytes: "Uint8Array",
  any: "unknown",
  floats: "Numbers",
  indices: "Numbers",
};

const quote = JSON.stringify;
const pascal = (name) => name.replace(/(?:^|[._])(.)/g, (_, letter) => letter.toUpperCase());
const indent = (lines) => lines.flat(Infinity).map((line) => `  ${line}`);

function typeOf(field) {
  switch (field.type) {
    case "choice":
      return field.choices.map((choice) => quote(choice)).join(" | ");
    case "map":
      return `${field.schema ?? "Record<string, unknown>"}${field.default === null ? " | null" : ""}`;
    case "list":
      return `ReadonlyArray<${typeOf(field.item)}>`;
    case "named":
      return `Record<string, ${typeOf(field.item)}>`;
    case "either":
      return field.forms.map(typeOf).join(" | ");
    default:
      if (!PLAIN_TYPES[field.type]) throw new Error(`${field.name} has the unknown type ${field.type}`);
      return PLAIN_TYPES[field.type];
  }
}

function member(field) {
  const fallback = field.default == null ? "" : ` Default: ${quote(field.default)}.`;
  return [`/** ${field.about}${fallback} */`, `${field.name}${field.required ? "" : "?"}: ${typeOf(field)};`];
}

const block = (head, lines, end = "}") => [`${head} {`, ...indent(lines), end];
const declare = (name, fields) => block(`export interface ${name}`, fields.map(member));

function signature(method, name, separator, end) {
  const fallback = method.params.some((field) => field.required) ? "" : " = {}";
  const type = pascal(method.name);
  return [
    `/** ${method.about} Least role: ${method.role}. */`,
    `${name}${separator} (params: ${type}Params${fallback}): Promise<${type}Result> =>`,
    `  this.call(${quote(method.name)}, params)${end}`,
  ];
}

// `client.avatar` is the id of the client's own, so those methods are under `client.avatars`.
const PROPERTIES = { avatar: "avatars" };

// `body.get` becomes `client.body.get`. The client writes `batch` itself, to type each call in it.
function commands(methods) {
  const nouns = new Map();
  const lines = ["abstract call<M extends Method>(method: M, params: Params<M>): Promise<Result<M>>;"];
  for (const method of methods.filter(({ name }) => name !== "batch")) {
    const [noun, verb] = method.name.split(".");
    if (verb) nouns.set(noun, [...(nouns.get(noun) ?? []), signature(method, verb, ":", ",")]);
    else lines.push(signature(method, `readonly ${noun}`, " =", ";"));
  }
  for (const [noun, verbs] of nouns) lines.push(block(`readonly ${PROPERTIES[noun] ?? noun} =`, verbs, "};"));
  return block("export abstract class Commands", lines);
}

function generate({ protocol, common_params, methods, notifications, schemas, errors }) {
  const row = ({ name, batchable }) =>
    `${quote(name)}: { params: ${pascal(name)}Params; result: ${pascal(name)}Result; batchable: ${batchable} };`;
  return [
    "// Made by generate.js from the server's command table. Don't edit.",
    'import type { Id, Numbers, Quat, Vec3 } from "./values.js";',
    `export const PROTOCOL = ${protocol};`,
    `export type ServerErrorCode = ${Object.keys(errors)
      .map((code) => quote(code))
      .join(" | ")};`,
    Object.entries(schemas).map(([name, fields]) => declare(name, fields)),
    notifications.map(({ name, params }) => declare(`${pascal(name)}Notice`, params)),
    declare("CommonParams", common_params),
    methods.map(({ name, params, result }) => [
      declare(`${pascal(name)}Params extends CommonParams`, params),
      declare(`${pascal(name)}Result`, result),
    ]),
    block("export interface Methods", methods.map(row)),
    "export type Method = keyof Methods;",
    'export type Params<M extends Method> = Methods[M]["params"];',
    'export type Result<M extends Method> = Methods[M]["result"];',
    commands(methods),
    "",
  ]
    .flat(Infinity)
    .join("\n");
}

const [table, out] = process.argv.slice(2);
writeFileSync(out, generate(JSON.parse(readFileSync(table, "utf8"))));
