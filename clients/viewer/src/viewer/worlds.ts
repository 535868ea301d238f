import type { Client, WorldSummary } from "tumble-client";
import { complain, element, poll, toast } from "./dom.js";

const DEFAULT_RATE = 30;

/** The menu of worlds, and the subscription to the chosen one. The choice is kept in the page's address. */
export class Worlds {
  readonly #menu = element<HTMLSelectElement>("worlds");
  readonly #query = new URLSearchParams(location.search);
  #hasJoined = false;
  #joinsUnderWay = 0;

  constructor(readonly client: Client) {
    this.#menu.onchange = () => {
      this.#menu.blur(); // so that keys go to the view again
      this.join(this.#menu.value).catch(complain);
    };
    client.on("left", (name) => toast(`The world “${name}” is gone.`));
    poll(1500, () => this.#refresh());
  }

  async join(name: string, avatar = false): Promise<void> {
    const { client } = this;
    const rate = Math.min(Math.max(Number(this.#query.get("rate")) || DEFAULT_RATE, 1), 240);
    this.#joinsUnderWay++;
    await client.world.join({ name, avatar }).finally(() => this.#joinsUnderWay--);
    // The window is half a second, so that a page that falls behind skips ahead.
    await client.subscribe({ format: "packed", rate, window: Math.ceil(rate / 2) + 1 });
    this.#hasJoined = true;
    element("empty").hidden = true;
    this.#menu.value = name;
    if (this.#query.has("world") || name !== "main") {
      this.#query.set("world", name);
      history.replaceState(null, "", `?${this.#query}`);
    }
    document.title = `${name} · Tumble`;
  }

  async #refresh(): Promise<void> {
    const { client } = this;
    const { worlds } = await client.world.list();
    this.#list(worlds);
    element("empty").hidden = worlds.length > 0;
    // A world that was chosen while the list was on its way must not be replaced.
    if (this.#joinsUnderWay || (this.#hasJoined && client.worldName !== undefined)) return;
    const asked = this.#query.get("world");
    const name = worlds.find((world) => world.name === asked)?.name ?? client.worldName ?? worlds[0]?.name;
    if (!this.#hasJoined && asked !== null && name !== asked) toast(`There is no world “${asked}”.`);
    if (name !== undefined) await this.join(name);
  }

  #list(worlds: readonly WorldSummary[]): void {
    const { options } = this.#menu;
    if (worlds.length !== options.length || worlds.some(({ name }, i) => name !== options[i].value)) {
      this.#menu.replaceChildren(...worlds.map(({ name }) => new Option(name, name)));
      this.#menu.value = this.client.worldName ?? "";
    }
  }
}
