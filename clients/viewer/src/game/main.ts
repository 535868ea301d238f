// Hoard: two teams shove balls into their own end of the pitch. There is no game server: the physics is the referee,
// and each page counts the score from the same poses. Others are drawn a little in the past, and your own avatar in
// the future, by prediction.
import { Color, Mesh, MeshBasicMaterial, RingGeometry, Vector3 } from "three";
import { type Dial, dialWebSocket, type TumbleError, type WorldResetParams } from "tumble-client";
import pitch from "../../../../docs/examples/hoard.json";
import { Figures } from "../drawing/figures.js";
import { View } from "../drawing/view.js";
import { enter } from "../entrance.js";

const WORLD = "hoard";
const SCENE = pitch as unknown as WorldResetParams;
const SPEED = 7;
const WINNING_SCORE = 5;
/** How far from the middle the zones begin, and how far an avatar can go. */
const ZONE_X = 8;
const REACH = new Vector3(11.5, 100, 6.5);
const TEAMS = [
  { name: "red", color: new Color("#e5484d"), side: -1 },
  { name: "blue", color: new Color("#2f7fe0"), side: 1 },
];

const element = (id: string): HTMLInputElement => document.getElementById(id) as HTMLInputElement;
const teamOf = (avatar: number): (typeof TEAMS)[number] => TEAMS[avatar % 2 ? 0 : 1];

function announce(text: string): void {
  element("banner").textContent = text;
  element("banner").hidden = !text;
}

// ---- Joining

/** Can hold back what the page sends, to show what prediction is for. */
const dialWithLag: Dial = (address, events) => {
  const transport = dialWebSocket(address, events);
  let queue: Promise<unknown> = Promise.resolve();
  const send = (message: Uint8Array): void => {
    const due = element("lag").checked && new Promise((resolve) => setTimeout(resolve, 250));
    queue = queue.then(() => due).then(() => transport.send(message));
  };
  return { ...transport, send };
};

function giveUp(error: TumbleError): Promise<never> {
  const advice = error.isKick ? "" : ` The game needs the world “${WORLD}”, and a player's token or guest role.`;
  announce(`Can't play: ${error.message}.${advice}`);
  return new Promise(() => {});
}

const view = new View(element("view") as HTMLElement as HTMLCanvasElement);
const client = await enter({ dial: dialWithLag }, () => announce("Can't reach the server…")).catch(giveUp);
const figures = new Figures(client, view);

async function join(): Promise<void> {
  if (client.session.role === "admin")
    await client.world.create({ name: WORLD, ...SCENE }).catch((error) => error.code === "exists" || giveUp(error));
  await client.world.join({ name: WORLD, avatar: true });
  await client.subscribe({ format: "packed", rate: 30, window: 20 });
}

client.on("disconnect", () => announce("Disconnected. Reconnecting…"));
client.on("reconnect", () => client.worldName === undefined && join().catch(giveUp)); // a restart lost the world
client.on("close", (error) => error && giveUp(error));
// After a reset, the client asks for a new avatar by itself, and a few inputs for the old one are refused.
client.on("refusal", (error) => error.code !== "not_found" && announce(error.message));
element("restart").disabled = client.session.role !== "admin";
element("restart").onclick = () => client.send("world.reset", SCENE);

// ---- Input. Each one is kept until a snapshot's `seq` shows that it has acted.

const down = new Set<string>();
let inputs: { seq: number; velocity: Vector3; sentS: number }[] = [];
addEventListener("keydown", ({ code }) => down.add(code));
addEventListener("keyup", ({ code }) => down.delete(code));
addEventListener("blur", () => down.clear());

setInterval(() => {
  const held = (...codes: string[]): number => Number(codes.some((code) => down.has(code)));
  const x = held("KeyD", "ArrowRight") - held("KeyA", "ArrowLeft");
  const z = held("KeyS", "ArrowDown") - held("KeyW", "ArrowUp");
  const velocity = new Vector3(x, 0, z).setLength(SPEED);
  const avatar = client.bodies.get(client.avatar);
  if (avatar?.motion !== "character") return;
  const seq = client.send("character.move", { body: avatar.id, velocity: velocity.toArray(), ticks: 30 });
  if (seq) inputs = [...inputs.slice(-120), { seq, velocity, sentS: performance.now() / 1000 }];
}, 1000 / 60);

// ---- Prediction: start from the server's position, and replay the inputs that it doesn't show yet.

const confirmed = new Vector3();
/** From the prediction to where the avatar is drawn. It takes up each correction, and then fades. */
const easing = new Vector3();

function predict(nowS: number): Vector3 {
  const position = confirmed.clone();
  inputs.forEach(({ velocity, sentS }, i) => {
    const heldS = Math.max((inputs[i + 1]?.sentS ?? nowS) - sentS, 0);
    position.addScaledVector(velocity, heldS).clamp(REACH.clone().negate(), REACH);
  });
  return position;
}

client.on("snapshot", ({ seq, reset }) => {
  const nowS = performance.now() / 1000;
  easing.add(predict(nowS));
  inputs = reset ? [] : inputs.filter((input) => input.seq > seq);
  confirmed.fromArray(client.bodies.get(client.avatar)?.position ?? [0, 0, 0]);
  easing.sub(predict(nowS));
  if (reset || easing.length() > 3) easing.set(0, 0, 0);
  if (client.bodies.complete) showScore();
});

// ---- Showing it

function showScore(): void {
  const balls = [...client.bodies].filter(({ shape }) => shape === "ball");
  const scores = TEAMS.map(({ side }) => balls.filter(({ position }) => side * position[0] > ZONE_X).length);
  for (const [i, { name }] of TEAMS.entries()) element(name).textContent = String(scores[i]);
  const winner = TEAMS.find((_, i) => scores[i] >= WINNING_SCORE);
  announce(winner ? `The ${winner.name} team has the hoard!` : "");
  const { name } = teamOf(client.avatar ?? 0);
  element("hint").textContent =
    `Shove ${WINNING_SCORE} balls into the ${name} end with W A S D. A second window is a rival.`;
}

client.on("enter", ({ id, motion }) => {
  const figure = figures.get(id);
  if (motion !== "character" || !figure) return;
  figure.tint = teamOf(id).color;
  figures.restyle(figure);
});

/** Marks where the server has the avatar. */
const ring = new Mesh(
  new RingGeometry(0.62, 0.74, 32).rotateX(-Math.PI / 2),
  new MeshBasicMaterial({ color: "#27324a" }),
);
view.world.add(ring);
Object.assign(globalThis, { tumble: { client, view, figures } }); // for the browser's console

let lastS = 0;
requestAnimationFrame(function draw() {
  requestAnimationFrame(draw);
  const nowS = performance.now() / 1000;
  easing.multiplyScalar(Math.exp(-10 * (nowS - lastS)));
  lastS = nowS;
  figures.advance(client.renderTick());
  const me = figures.get(client.avatar);
  if (me && element("predict").checked) {
    const position = predict(nowS).add(easing);
    if (position.distanceTo(me.position) > 1e-4) figures.place(Object.assign(me, { position }));
  }
  ring.visible = me !== undefined;
  ring.position.copy(confirmed).setY(0.04);
  view.camera.position.set(0, 0.8, 0.6).multiplyScalar(Math.max(27, 42 / view.camera.aspect));
  if (view.aim()) figures.followCamera();
  if (!figures.isHeld) view.draw();
});

await join().catch(giveUp);
