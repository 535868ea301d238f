// Lets drivers.py work the JavaScript client.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { connect } from "../../../clients/js/dist/node.js";

const [address, token, world, caFile] = process.argv.slice(2).map((word) => word || undefined);
const options = { address, token, world, ca: caFile && readFileSync(caFile), timeoutMs: 30_000 };
const client = await connect(options).catch((error) => {
  console.log(error.message);
  process.exit();
});
console.log("ok");

const refusals = [];
client.on("refusal", ({ method, code }) => refusals.push(`${method}:${code}`));

const rules = { kick: "-", phase: "-", messages: [] };
client.on("close", (error) => error?.isKick && Object.assign(rules, { kick: error.message }));
client.on("data", (data) => Object.assign(rules, { phase: data?.phase ?? "-" }));
client.on("event", ({ type, data }) => type === "message" && rules.messages.push(data));

async function obey(verb, method, params) {
  if (verb === "rules") return [rules.kick, rules.phase, ...rules.messages].join(" ");
  if (verb === "pose") {
    const [id, wheel, tick] = method.split(",").map(Number);
    const body = client.bodies.get(id);
    const { position, rotation } = wheel < 0 ? body.poseAt(tick) : body.wheelPoseAt(wheel, tick);
    return [...position, ...rotation].join(" ");
  }
  if (verb === "level") {
    const { scale = [1, 1, 1], surface_velocity = [0, 0, 0], fluid = false } = client.bodies.get(method);
    return [...scale, ...surface_velocity, Number(fluid)].join(" ");
  }
  if (verb === "call") await client.call(method, params);
  if (verb === "start") client.call(method, params).catch(() => {});
  if (verb === "send") client.send(method, params);
  if (verb !== "view") return "ok";
  const { tick, seq, complete } = client.bodies;
  const bodies = complete && client.state === "open" ? [...client.bodies] : [];
  const isAlive = Number(client.state !== "closed");
  return [isAlive, bodies.length, bodies[0]?.id ?? 0, client.avatar ?? 0, tick, seq, ...refusals].join(" ");
}

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, method, , ...json] = line.split(" ");
  console.log(await obey(verb, method, JSON.parse(json.join(" "))).catch((error) => error.code));
}
client.close();
