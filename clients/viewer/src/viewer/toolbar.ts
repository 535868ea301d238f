import type { Client } from "tumble-client";
import { complain, element, isTyping, setText, toast } from "./dom.js";
import type { Inspector } from "./inspector.js";
import { pick } from "./picking.js";
import type { Pointer } from "./pointer.js";
import type { Toys } from "./toys.js";
import type { Worlds } from "./worlds.js";

const HINTS = {
  grab: "Drag a body to pull it, or the background to look around. Press T to throw.",
  throw: "Click to throw something there.",
  blast: "Click to set off a blast there.",
};
const WATCHING_HINT = "Click a body to inspect it. Drag to look around.";
const WALKING_HINT = "W A S D to walk, Shift to run, Space to jump.";

type Tool = keyof typeof HINTS;
const TOOLS = Object.keys(HINTS) as Tool[];

interface Parts {
  client: Client;
  pointer: Pointer;
  inspector: Inspector;
  toys: Toys;
  worlds: Worlds;
  frame(): void;
}

/** The buttons and their keys. */
export class Toolbar {
  #tool: Tool = "grab";

  constructor(readonly parts: Parts) {
    const { pointer, inspector, toys } = parts;
    const buttons: Record<string, () => unknown> = {
      ...Object.fromEntries(TOOLS.map((tool) => [tool, () => this.#choose(tool)])),
      pause: () => this.#togglePause(),
      step: () => this.#step(),
      walk: () => this.#toggleWalk(),
      frame: parts.frame,
      help: () => element<HTMLDialogElement>("help-dialog").showModal(),
    };
    const keys: Record<string, () => unknown> = {
      t: () => toys.throw(pointer.ray),
      x: () => toys.blast(pointer.ray),
      p: buttons.pause,
      n: buttons.step,
      v: buttons.walk,
      f: buttons.frame,
      "?": buttons.help,
      delete: () => this.#removeSelected(),
      escape: () => inspector.select(undefined),
    };
    for (const [id, action] of Object.entries(buttons)) {
      element(id).onclick = (event) => {
        if (event.detail) element(id).blur(); // after a mouse's click, Space is for jumping
        void this.#run(action);
      };
    }
    addEventListener("keydown", (event) => {
      const key = event.key.toLowerCase();
      if (!isTyping(event) && key in keys && (!event.repeat || "tn".includes(key))) void this.#run(keys[key]);
    });
    pointer.onGrab = ({ figure }) => inspector.select(figure);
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
    for (const id of ["throw", "blast", "pause", "step"]) element<HTMLButtonElement>(id).disabled = !(isIn && isAdmin);
    element<HTMLButtonElement>("walk").disabled = !isIn || session.role === "spectator";
    for (const tool of TOOLS) element(tool).ariaPressed = String(tool === this.#tool);
    element("walk").ariaPressed = String(avatar !== undefined);
    element("pause").ariaPressed = String(settings.paused === true);
    setText(element("pause-label"), settings.paused ? "Play" : "Pause");
    setText(element("hint"), avatar ? WALKING_HINT : isAdmin ? HINTS[this.#tool] : WATCHING_HINT);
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
    await worlds.join(client.worldName, !client.avatar);
  }

  async #removeSelected(): Promise<void> {
    const { client, inspector } = this.parts;
    if (inspector.selected) await client.body.remove({ bodies: [inspector.selected.body.id] });
  }
}
