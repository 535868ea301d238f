import { TumbleError } from "./errors.js";
import type { SubscribeParams } from "./generated.js";
import type { Link } from "./link.js";
import type { Mirror, MirroredBody } from "./mirror.js";
import type { Id } from "./values.js";

export interface Renewal {
  /** Absent if the only subscription still possible would show more than the original did. */
  params?: SubscribeParams;
  /** What had to be left out. */
  losses: TumbleError[];
}

/** A body may be removed between the check that it exists and the subscription that names it, so that is retried. */
const RENEWAL_ATTEMPTS = 4;

const loss = (message: string): TumbleError => new TumbleError("not_found", message, "subscribe");

/** Gives undefined if the server has no such body, or won't show it. */
function unlessMissing<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error: TumbleError) => {
    if (error.code !== "not_found") throw error;
    return undefined;
  });
}

/** What the program subscribed to, and how to ask for it again in a world that may have changed. */
export class Subscription {
  readonly params: SubscribeParams;
  /** In `params`, this id stands for whichever body is the avatar. */
  readonly #avatar?: number;
  /** How the server was last asked for the followed body; absent while the area stands still. */
  #follow?: Id;
  /** The followed body, as it was last seen. */
  #followed?: MirroredBody;
  /** If it was made with `events_since`: the tick up to which its events have come. */
  #eventsSince?: number;

  constructor(params: SubscribeParams, avatar: number | undefined) {
    // Copied, since the program may go on to change its own.
    const { area, precise } = params;
    this.params = { ...params, seq: undefined, area: area && { ...area }, precise: precise && [...precise] };
    this.#avatar = avatar;
    this.#eventsSince = params.events_since;
    this.#follow = area?.follow;
  }

  get namesBodies(): boolean {
    return this.params.area?.follow !== undefined || Boolean(this.params.precise?.length);
  }

  /** Stops following until the subscription is renewed, since the id may now be another body's. */
  stopTracking(): void {
    this.#follow = undefined;
  }

  /** Call it after each snapshot. */
  track(mirror: Mirror): void {
    if (this.params.events_since !== undefined) this.#eventsSince = mirror.tick;
    const body = mirror.get(this.#follow);
    if (!body) return;
    this.#followed = body;
    this.#follow = body.id; // like the server, keep following this body even if its name changes
  }

  /** Subscribes again, unless `isCurrent` says that the program has replaced it meanwhile. Returns what was lost. */
  async restore(
    link: Link,
    avatar: () => number | undefined,
    isCurrent: () => Promise<boolean>,
  ): Promise<TumbleError[]> {
    for (let attempt = 1; ; attempt++) {
      const { params, losses } = await this.renew(link, avatar());
      if (!(await isCurrent())) return [];
      if (!params) throw losses[0];
      try {
        return [...losses, ...(await this.#request(link, params))];
      } catch (error) {
        if ((error as TumbleError).code !== "not_found" || attempt >= RENEWAL_ATTEMPTS) throw error;
      }
    }
  }

  /** If the events that were missed meanwhile are gone, it goes on without them, and returns why. */
  async #request(link: Link, params: SubscribeParams): Promise<TumbleError[]> {
    try {
      await link.request("subscribe", { ...params, events_since: this.#eventsSince });
      return [];
    } catch (error) {
      const { code, message } = error as TumbleError;
      if (!message.startsWith("events_since:")) throw error;
      await link.request("subscribe", { ...params, events_since: undefined });
      return [new TumbleError(code, message, "subscribe")];
    }
  }

  /** Asks the server which of the bodies remain. An area whose body is gone stays where that was last seen. */
  async renew(link: Link, avatar: number | undefined): Promise<Renewal> {
    const { area, precise } = this.params;
    const [follow, found] = await Promise.all([
      this.#findFollowed(link, avatar),
      Promise.all((precise ?? []).map((body) => this.#find(link, body, avatar))),
    ]);
    const params = { ...this.params, precise: precise && found.filter((id) => id !== undefined) };
    const losses: TumbleError[] = [];
    const missing = precise?.filter((_, i) => found[i] === undefined) ?? [];
    if (missing.length) losses.push(loss(`precise: left out ${JSON.stringify(missing)}, gone or out of sight`));
    this.#follow = follow;
    if (area?.follow === undefined) return { params, losses };
    const { radius } = area;
    if (follow !== undefined) return { params: { ...params, area: { follow, radius } }, losses };
    const cause = `area.follow: body ${JSON.stringify(area.follow)} is gone or out of sight`;
    if (!this.#followed) return { losses: [loss(`${cause}, and was never seen; the subscription has ended`)] };
    losses.push(loss(`${cause}; the area stays where it was last seen`));
    return { params: { ...params, area: { center: [...this.#followed.position], radius } }, losses };
  }

  async #find(link: Link, body: Id, avatar: number | undefined): Promise<number | undefined> {
    const current = body === this.#avatar ? avatar : body;
    if (current === undefined) return undefined;
    return (await unlessMissing(link.request("body.get", { bodies: [current] })))?.ids[0];
  }

  async #findFollowed(link: Link, avatar: number | undefined): Promise<number | undefined> {
    const asked = this.params.area?.follow;
    if (asked === undefined) return undefined;
    const seen = this.#followed;
    if (asked === this.#avatar || !seen) return this.#find(link, asked, avatar);
    // After a restart or a reset the id may be another body's, somewhere else.
    const info = await unlessMissing(link.request("body.info", { body: seen.id }));
    if (info && (info.name ?? undefined) === seen.name && (info.owner ?? undefined) === seen.owner) return seen.id;
    const name = typeof asked === "string" ? asked : seen.name;
    return name === undefined ? undefined : this.#find(link, name, avatar);
  }
}
