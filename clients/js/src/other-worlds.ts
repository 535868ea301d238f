import type { Client } from "./client.js";

const MAX_OTHER_WORLDS = 256;

/** On a cluster, a world that an admin names may be on any node. So each gets a client of its own, which follows it. */
export class OtherWorlds {
  readonly #open: (world: string) => Promise<Client>;
  /** The one that was used last comes last. */
  readonly #clients = new Map<string, Promise<Client>>();

  constructor(open: (world: string) => Promise<Client>) {
    this.#open = open;
  }

  get(world: string): Promise<Client> {
    const client = this.#clients.get(world) ?? this.#start(world);
    this.#clients.delete(world);
    this.#clients.set(world, client);
    if (this.#clients.size > MAX_OTHER_WORLDS) this.#retire(this.#clients.keys().next().value as string);
    return client;
  }

  close(): void {
    for (const client of this.#clients.values())
      client.then(
        (each) => each.close(),
        () => {},
      );
    this.#clients.clear();
  }

  #start(world: string): Promise<Client> {
    const opening = this.#open(world);
    const forget = (): void => {
      if (this.#clients.get(world) === opening) this.#retire(world);
    };
    opening.then((client) => {
      client.on("left", forget);
      client.on("close", forget);
    }, forget);
    return opening;
  }

  /** Closes the world's client once it has had the responses that it is owed. */
  #retire(world: string): void {
    this.#clients
      .get(world)
      ?.then((client) => client.ping().finally(() => client.close()))
      .catch(() => {});
    this.#clients.delete(world);
  }
}
