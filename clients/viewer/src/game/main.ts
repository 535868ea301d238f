// Car football: the page. Tumble runs the physics, and backend.ts the rules; this sends input, and draws.
import type { Client, Prediction } from "tumble-client";
import type { View } from "../drawing/view.js";
import { connectOnce, openView } from "../entrance.js";
import { openConnection } from "../viewer/connection.js";
import { element, toast } from "../viewer/dom.js";
import { Backend } from "./backend.js";
import { Controls } from "./controls.js";
import { showHud } from "./hud.js";
import { dialWithLag } from "./lag.js";
import { Player } from "./player.js";
import { type Poses, Stadium } from "./stadium.js";

/** Between the last snapshots, and so a little in the past. */
function interpolated(client: Client): Poses {
  const tick = client.renderTick();
  return { poseOf: (body) => body.poseAt(tick), wheelPoseOf: (body, wheel) => body.wheelPoseAt(wheel, tick) };
}

/** Loads the physics into the page. The game is playable without it, if sluggish. */
function startPrediction(client: Client): Promise<Prediction | undefined> {
  // The radius covers the pitch. A ball that left it would slip from the predicted future into the interpolated past.
  return client.predict({ radius: 100 }).catch((error) => {
    toast(`Playing without prediction: ${error.message}.`);
    Object.assign(element("predict"), { checked: false, disabled: true });
    return undefined;
  });
}

async function play(view: View): Promise<void> {
  const client = await openConnection({ dial: dialWithLag });
  const prediction = await startPrediction(client);
  const player = new Player(client);
  const controls = new Controls(client);
  const stadium = new Stadium(client, view);
  element("respawn").onclick = () => player.ask({ type: "respawn" });
  element("rematch").onclick = () => player.askForRematch();
  element("again").onclick = () => location.reload();
  // For the browser's console.
  Object.assign(globalThis, { tumble: { client, prediction, player, view, figures: stadium.figures } });

  // So that the sample needs no second program. A real game's players are never admins, and its page has none of this.
  if (client.session.role === "admin") {
    const backend = new Backend(connectOnce, true, console.debug);
    backend.run().catch((error) => toast(`This page can't run the match: ${error.message}.`));
    client.on("left", () => player.isEvicted && backend.stop());
    client.on("close", () => backend.stop());
  }

  let lastMs = 0;
  requestAnimationFrame(function frame(nowMs) {
    requestAnimationFrame(frame);
    const { car } = player;
    if (car) controls.drive(car, nowMs);
    prediction?.advance();
    const poses = prediction && element<HTMLInputElement>("predict").checked ? prediction : interpolated(client);
    stadium.draw(poses, car, (nowMs - lastMs) / 1000);
    showHud(player);
    lastMs = nowMs;
  });
}

const view = openView("game");
if (view) await play(view);
