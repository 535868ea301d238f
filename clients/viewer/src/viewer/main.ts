import type { Client } from "tumble-client";
import type { Figure } from "../drawing/figure.js";
import { Figures } from "../drawing/figures.js";
import type { View } from "../drawing/view.js";
import { Wheels } from "../drawing/wheels.js";
import { openView } from "../entrance.js";
import { openConnection } from "./connection.js";
import { poll } from "./dom.js";
import { Driver } from "./driver.js";
import { Examples } from "./examples.js";
import { follow, frame, isInView, runaway, seeThroughWalls } from "./framing.js";
import { Inspector } from "./inspector.js";
import { Joints } from "./joints.js";
import { Pointer } from "./pointer.js";
import { Stats } from "./stats.js";
import { Survey } from "./survey.js";
import { Toolbar } from "./toolbar.js";
import { Toys } from "./toys.js";
import { Walker } from "./walker.js";
import { Worlds } from "./worlds.js";

/** A driver needs to see the road too. */
const DRIVING_ROOM = 3;

function run(client: Client, view: View): void {
  const figures = new Figures(client, view);
  const pointer = new Pointer(client, view, figures);
  const inspector = new Inspector(client, view, figures);
  const walker = new Walker(client, view, figures);
  const driver = new Driver(client, inspector, walker.stick);
  const wheels = new Wheels(client, view);
  const joints = new Joints(client, view, figures);
  const survey = new Survey(client, figures);
  const stats = new Stats(client);
  const worlds = new Worlds(client);
  const examples = new Examples(client, worlds);
  let followed: Figure | undefined;
  /** Until the person takes the camera, it goes after a vehicle that would drive out of the view. */
  let isCameraFree = true;
  const toolbar = new Toolbar({
    client,
    pointer,
    inspector,
    driver,
    toys: new Toys(client, view, figures),
    worlds,
    examples,
    isFollowing: () => followed !== undefined,
    frame() {
      isCameraFree = false;
      if (!followed) frame(view, figures, inspector.selected);
      followed = followed || inspector.selected?.body.motion === "static" ? undefined : inspector.selected;
    },
  });
  const stopFollowing = (): void => {
    isCameraFree = false;
    if (!followed) return;
    followed = undefined;
    toolbar.refresh();
  };
  pointer.onPan = inspector.onDeselect = stopFollowing;
  driver.onDrive = () => {
    if (followed !== inspector.selected) frame(view, figures, inspector.selected, DRIVING_ROOM);
    followed = inspector.selected;
    toolbar.refresh();
  };
  Object.assign(globalThis, { tumble: { client, view, figures, inspector, joints, wheels } }); // for the browser's console

  poll(500, async () => {
    toolbar.refresh();
    const [info, { step_ms: stepMs = 0 }] = await Promise.all([client.world.info(), client.ping()]);
    stats.show(info, info.settings.paused ? 0 : stepMs);
    await survey.findSleepers(info);
  });

  // The camera is placed anew for another world, or one remade elsewhere. It stays put through a reconnection.
  let framedWorld: string | undefined;
  let isFresh = false;
  let isStreaming = false;
  client.on("snapshot", ({ reset }) => {
    isFresh ||= reset === true;
    isStreaming = true;
  });
  client.on("leave", () => {
    if (!client.bodies.size && !client.bodies.tick) isStreaming = false;
  });

  let lastMs = performance.now();
  requestAnimationFrame(function draw(nowMs) {
    requestAnimationFrame(draw);
    const elapsedS = Math.max(nowMs - lastMs, 1) / 1000;
    lastMs = nowMs;
    if (figures.isHeld || (!isStreaming && client.worldName !== undefined)) return;
    const hasLoaded = isFresh && client.bodies.complete && !figures.isLoading;
    if (hasLoaded) {
      isFresh = false;
      if (framedWorld !== client.worldName || !isInView(view, figures)) {
        frame(view, figures);
        isCameraFree = true;
      }
      void examples.noteStart();
      framedWorld = client.worldName;
      document.body.dataset.world = framedWorld;
      toolbar.refresh();
    }
    view.setNight(client.settings.gravity?.every((part) => part === 0) ?? false);
    const tick = client.renderTick();
    figures.advance(tick);
    if (followed && !figures.has(followed)) followed = undefined;
    if (pointer.isDragging || client.avatar) stopFollowing();
    if (isCameraFree && !followed && !hasLoaded) followed = runaway(view, figures);
    if (followed) follow(view, followed);
    else walker.followWithCamera(elapsedS);
    pointer.update(elapsedS);
    if (view.aim() || hasLoaded) {
      figures.followCamera();
      seeThroughWalls(view, figures);
    }
    wheels.draw(tick);
    joints.draw();
    inspector.draw();
    view.draw();
  });
}

const view = openView("viewer");
if (view) run(await openConnection(), view);
