import type { Client } from "tumble-client";
import { complain, element, isTyping, setText, toast } from "./dom.js";
import type { Driver } from "./driver.js";
import type { Examples } from "./examples.js";
import type { Inspector } from "./inspector.js";
import { pick } from "./picking.js";
import type { Pointer } from "./pointer.js";
import type { Toys } from "./toys.js";
import type { Worlds } from "./worlds.js";

const IS_TOUCH = matchMedia("(pointer: coarse)").matches;
const CLICK = IS_TOUCH ? "Tap" : "Click";
const HINTS = {
  grab: `Drag a body to pull it, or the background to look around.${IS_TOUCH ? "" : " Press T to throw."}`,
  throw: `${CLICK} to throw something there.`,
  blast: `${CLICK} to set off a blast there.`,
};
const WATCHING_HINT = `${CLICK} a body to inspect it. Drag to look around.`;
const WALKING_HINT = IS_TOUCH ? "" : "W A S D to walk, Shift to run, Space to jump.";
const DRIVING_HINT = IS_TOUCH ? "" : "W A S D to drive, Space for the handbrake.";
const NEEDS_ADMIN = ["throw", "blast", "pause", "step", "reset", "remove"];

type Tool = keyof typeof HINTS;
const TOOLS = Object.keys(HINTS) as Tool[];

interface Parts {
  client: Client;
  pointer: Pointer;
  inspector: Inspector;
  driver: Driver;
  toys: Toys;
  worlds: Worlds;
  examples: Examples;
  frame(): void;
  isFollowing(): boolean;
}

/** A button that needs a role says which. */
function enable(id: string, isUsable: boolean, missingRole: string): void {
  const button = element<HTMLButtonElement>(id);
  button.dataset.title ??= button.title;
  button.title = missingRole ? `Needs the role ${missingRole}` : button.dataset.title;
  button.disabled = !isUsable || missingRole !== "";
}

/** The buttons and their keys. */
export class Toolbar {
  #tool: Tool = "grab";

  constructor(readonly parts: Parts) {
    const { client, pointer, inspector, toys, examples } = parts;
    const buttons: Record<string, () => unknown> = {
      ...Object.fromEntries(TOOLS.map((tool) => [tool, () => this.#choose(tool)])),
      pause: () => this.#togglePause(),
      step: () => this.#step(),
      walk: () => this.#toggleWalk(),
      frame: parts.frame,
      reset: () => examples.reset(),
      examples: () => examples.choose(),
      remove: () => this.#removeSelected(),
      help: () => element<HTMLDialogElement>("help-dialog").showModal(),
    };
    const keys: Record<string, () => unknown> = {
      KeyT: () => toys.throw(pointer.ray),
      KeyX: () => toys.blast(pointer.ray),
      KeyP: buttons.pause,
      KeyN: buttons.step,
      KeyV: buttons.walk,
      KeyF: buttons.frame,
      Slash: buttons.help,
      Delete: buttons.remove,
      Backspace: buttons.remove,
      Escape: () => inspector.select(undefined),
    };
    for (const [id, action] of Object.entries(buttons)) {
      element(id).onclick = (event) => {
        if (event.detail) element(id).blur(); // after a mouse's click, Space is for jumping
        void this.#run(action);
      };
    }
    addEventListener("keydown", (event) => {
      const code = event.key === "?" ? "Slash" : event.code;
      const mayRepeat = code === "KeyT" || code === "KeyN";
      if (!isTyping(event) && code in keys && (!event.repeat || mayRepeat)) void this.#run(keys[code]);
    });
    client.on("snapshot", ({ removed }) => {
      if (client.avatar && removed?.includes(client.avatar)) void this.#run(() => this.#stopWalking());
    });
    pointer.onGrab = (figure) => inspector.select(figure);
    pointer.onClick = (ray) => {
      const tool = this.#tool;
      const figure = pick(inspector.figures, ray)?.figure;
      if (tool === "grab") inspector.select(figure?.model?.type === "plane" ? undefined : figure);
      else void this.#run(() => toys[tool](ray));
    };
  }

  /** Brings the buttons up to date with the role and the world. */
  refresh(): void {
    const { state, session, settings, avatar, worldName } = this.parts.client;
    const isIn = state === "open" && worldName !== undefined;
    const isAdmin = session.role === "admin";
    for (const id of NEEDS_ADMIN)
      enable(id, isIn && (id !== "reset" || this.parts.examples.canReset), isAdmin ? "" : "admin");
    enable("examples", state === "open", isAdmin ? "" : "admin");
    enable("walk", isIn, session.role === "spectator" ? "player" : "");
    element("frame").ariaPressed = String(this.parts.isFollowing());
    setText(element("frame-label"), this.parts.isFollowing() ? "Unfollow" : "Frame");
    const canDrive = this.parts.driver.vehicle !== undefined;
    element("walking").hidden = !(IS_TOUCH && (avatar || canDrive));
    element("jump").hidden = canDrive;
    element("handbrake").hidden = !canDrive;
    // On a phone, the whole card and the stick together would cover the vehicle.
    element("inspector").classList.toggle("brief", IS_TOUCH && canDrive && this.parts.isFollowing());
    for (const tool of TOOLS) element(tool).ariaPressed = String(tool === this.#tool);
    element("walk").ariaPressed = String(avatar !== undefined);
    element("pause").ariaPressed = String(settings.paused === true);
    setText(element("pause-label"), settings.paused ? "Play" : "Pause");
    const toolHint = isAdmin ? HINTS[this.#tool] : WATCHING_HINT;
    setText(element("hint"), canDrive ? DRIVING_HINT : avatar ? WALKING_HINT : toolHint);
    document.body.dataset.tool = this.#tool;
  }

  async #run(action: () => unknown): Promise<void> {
    await Promise.resolve(action()).catch(complain);
    this.refresh();
  }

  #choose(tool: Tool): void {
    this.#tool = tool;
    this.parts.pointer.grabs = tool === "grab";
  }

  async #togglePause(): Promise<void> {
    const { client } = this.parts;
    await Promise.all([client.world.set({ paused: !client.settings.paused }), client.world.info()]);
  }

  async #step(): Promise<void> {
    const { client } = this.parts;
    if (!client.settings.paused) await this.#togglePause();
    await client.world.step();
  }

  async #toggleWalk(): Promise<void> {
    const { client, worlds } = this.parts;
    if (client.worldName === undefined) return;
    if (!client.avatar && !client.settings.avatar)
      return toast("This world has no avatar: its settings can give it one.");
    if (IS_TOUCH) this.parts.inspector.select(undefined); // the stick needs the card's room
    const isAdmin = client.session.role === "admin";
    if (client.avatar) {
      await worlds.join(client.worldName);
      if (isAdmin || client.settings.avatar?.dismissible) await client.avatars.dismiss();
      else toast("This world keeps your avatar until you have left it.");
      return;
    }
    await worlds.join(client.worldName, true);
    if (client.avatar) return;
    if (!isAdmin) return toast("An admin has removed your avatar, and must give you another.");
    await client.avatars.spawn({ player: client.session.player });
    await worlds.join(client.worldName, true);
  }

  async #stopWalking(): Promise<void> {
    const { client, worlds } = this.parts;
    if (client.worldName !== undefined) await worlds.join(client.worldName);
  }

  async #removeSelected(): Promise<void> {
    const { client, inspector } = this.parts;
    if (inspector.selected) await client.body.remove({ bodies: [inspector.selected.body.id] });
  }
}
