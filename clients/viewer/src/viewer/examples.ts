import type { Client, WorldResetParams } from "tumble-client";
import { complain, element, shrug } from "./dom.js";
import type { Worlds } from "./worlds.js";

/** A larger world is not saved for Reset, since the page would have to download all of it. */
const MAX_SAVED_BODIES = 2000;

/** Opens the shipped examples, each as a world of its own, and puts a world back as it began. For admins. */
export class Examples {
  readonly #dialog = element<HTMLDialogElement>("examples-dialog");
  /** By name, as the viewer's build bundles them. */
  #scenes?: Promise<Record<string, WorldResetParams>>;
  #start?: { world: string; scene: WorldResetParams };

  constructor(
    readonly client: Client,
    readonly worlds: Worlds,
  ) {}

  get canReset(): boolean {
    return this.#start !== undefined && this.#start.world === this.client.worldName;
  }

  /** Call it when the page has come to a world. */
  async noteStart(): Promise<void> {
    const { client } = this;
    const world = client.worldName;
    if (this.canReset || world === undefined || client.session.role !== "admin") return;
    if (client.bodies.size > MAX_SAVED_BODIES) return;
    const saved = await client.world.save({ world }).catch(shrug);
    if (saved && !this.canReset) this.#start = { world, scene: { state: saved.state.slice() } };
  }

  async reset(): Promise<void> {
    if (this.#start && this.canReset) await this.client.world.reset(this.#start.scene);
  }

  async choose(): Promise<void> {
    this.#scenes ??= fetch("examples.json").then((response) => response.json());
    const buttons = Object.entries(await this.#scenes).map(([name, scene]) => {
      const button = document.createElement("button");
      button.textContent = name.replaceAll("_", " ");
      button.onclick = () => this.#open(name, scene).catch(complain);
      return button;
    });
    element("example-list").replaceChildren(...buttons);
    this.#dialog.showModal();
  }

  /** A world of that name may be somebody's work, so it is joined as it is. Reset starts it afresh. */
  async #open(name: string, scene: WorldResetParams): Promise<void> {
    await this.client.world.create({ name, ...scene }).catch((error) => {
      if (error.code !== "exists") throw error;
    });
    this.#start = { world: name, scene };
    await this.worlds.join(name);
  }
}
