import { type Client, TumbleError } from "tumble-client";
import { type Model, modelOf } from "./models.js";

/** Few enough that a drag's commands don't wait long behind them. */
const MAX_REQUESTS = 64;

interface Entry<User> {
  model?: Model;
  users: Set<User>;
}

/** Fetches each shape once, and keeps its model while a body uses it. */
export class Library<User> {
  readonly #entries = new Map<string, Entry<User>>();
  readonly #wanted = new Set<string>();
  #requests = 0;

  constructor(
    readonly client: Client,
    readonly deliver: (user: User, model: Model) => void,
  ) {}

  get isLoading(): boolean {
    return this.#requests > 0;
  }

  borrow(name: string, user: User): void {
    let entry = this.#entries.get(name);
    if (!entry) {
      entry = { users: new Set() };
      this.#entries.set(name, entry);
      this.#wanted.add(name);
      this.#fetchMore();
    }
    entry.users.add(user);
    if (entry.model) this.deliver(user, entry.model);
  }

  giveBack(name: string, user: User): void {
    const users = this.#entries.get(name)?.users;
    users?.delete(user);
    if (users?.size) return;
    this.#entries.delete(name);
    this.#wanted.delete(name);
  }

  #fetchMore(): void {
    for (const name of this.#wanted) {
      if (this.#requests >= MAX_REQUESTS) return;
      this.#wanted.delete(name);
      void this.#fetch(name, this.#entries.get(name) as Entry<User>);
    }
  }

  async #fetch(name: string, entry: Entry<User>): Promise<void> {
    this.#requests++;
    try {
      const model = modelOf((await this.client.shape.get({ name })).shape);
      entry.model = model;
      for (const user of entry.users) this.deliver(user, model);
    } catch (error) {
      if (!(error instanceof TumbleError)) throw error;
      // A busy server refuses large reads for a while. After any other refusal, the body is about to leave.
      if (error.code === "limit" || error.code === "unavailable") setTimeout(() => this.#retry(name, entry), 2000);
    } finally {
      this.#requests--;
      this.#fetchMore();
    }
  }

  #retry(name: string, entry: Entry<User>): void {
    if (this.#entries.get(name) !== entry) return;
    this.#wanted.add(name);
    this.#fetchMore();
  }
}
