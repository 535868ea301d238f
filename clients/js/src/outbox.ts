import { copyParams } from "./encode.js";
import { asTumbleError, isElsewhere, TumbleError } from "./errors.js";
import type { CommonParams, Method } from "./generated.js";
import { type InputParams, isPassingForce } from "./held.js";
import type { Link } from "./link.js";
import { CLUSTER_METHODS } from "./methods.js";
import { MAX_REDIRECTS } from "./route.js";

const MAX_WAITING = 1 << 16;
/** Notifications that are kept, before a ping is sent to be rid of them. */
const MAX_UNCONFIRMED = 256;

export interface Command {
  method: Method;
  params: CommonParams & InputParams;
  /** Absent for a notification. */
  resolve?(result: unknown): void;
  reject(error: TumbleError): void;
}

interface Entry extends Command {
  /** Once it has been sent: whether it was refused outright, or only because its world is elsewhere. */
  fate?: "refused" | "goes again";
  redirects: number;
  firstRefusedMs?: number;
}

export interface OutboxOwner {
  /** Returns why the command must not be sent, if there is a reason. */
  check(command: Command): TumbleError | undefined;
  /** A request is being sent. The function that this returns is called as it ends, with its result if it succeeded. */
  begin(link: Link, command: Command): (result?: unknown) => void;
  /** The notification has acted, as far as can be known. */
  applied(command: Command): void;
}

/**
 * Keeps each of the program's commands until its fate is known. One that is refused with `moved` or `unavailable` has
 * changed nothing, and goes again on the next connection, in order. One that got no answer never does.
 */
export class Outbox {
  /** On a lone server nothing goes again, so nothing is copied or waits. */
  isCluster = false;
  readonly #owner: OutboxOwner;
  readonly #patienceMs: number;
  #waiting: Entry[] = [];
  #sent: Entry[] = [];
  #refused: Entry[] = [];
  #link?: Link;
  /** Why the client is leaving this link. */
  #cause?: TumbleError;
  #isConfirming = false;

  constructor(owner: OutboxOwner, patienceMs: number) {
    this.#owner = owner;
    this.#patienceMs = patienceMs;
  }

  /** The program's `world.join`, if the client is on its way to that world. */
  get join(): Command | undefined {
    return this.#refused[0]?.method === "world.join" ? this.#refused[0] : undefined;
  }

  /** Gives that command up to the caller, to be answered. */
  takeJoin(): Command | undefined {
    return this.join && this.#refused.shift();
  }

  /** Throws if the command can't be sent. */
  add(command: Command): void {
    if (this.#waiting.length >= MAX_WAITING)
      throw new TumbleError("limit", "too many commands are waiting for the world", command.method);
    const entry = { ...command, params: this.isCluster ? copyParams(command.params) : command.params, redirects: 0 };
    if (this.#link && this.#maySend && !this.#waiting.length) this.#send(this.#link, entry);
    else this.#waiting.push(entry);
  }

  /** Starts to use a link that is in the world. `amend` may bring each waiting command up to date. */
  open(link: Link, amend: (command: Command) => void): void {
    this.#link = link;
    this.#waiting = [...this.#refused.splice(0), ...this.#waiting].filter(
      (entry) => entry.resolve || !isPassingForce(entry),
    );
    this.#waiting.forEach(amend);
    this.#sendWaiting();
  }

  /** The link has ended. Returns the `moved` or `unavailable` that it ended for, if it did. */
  close(): TumbleError | undefined {
    const cause = this.#cause;
    this.#link = this.#cause = undefined;
    this.#isConfirming = false;
    this.#settle(this.#sent.length); // a notification whose fate isn't known has probably acted
    return cause;
  }

  /** Gives up on every command that waits. */
  fail(error: TumbleError): void {
    for (const entry of [...this.#refused.splice(0), ...this.#waiting.splice(0)]) {
      if (entry.resolve) entry.reject(new TumbleError(error.code, error.message, entry.method));
      else this.#owner.applied(entry); // it is dropped, but an input that it ends must stay ended
    }
  }

  /** Sends no more on this link, and closes it once all that was sent has been answered. */
  leave(cause: TumbleError): void {
    if (!this.#link) return;
    if (cause.node || !this.#cause) this.#cause = cause;
    this.#advance();
  }

  /** Takes the refusal of a notification. Returns true if it will go again, and so is not to be reported. */
  takeRefusal(error: TumbleError): boolean {
    const entry = this.#sent.find(({ resolve, params }) => !resolve && params.seq === error.seq);
    if (!entry) return this.isCluster && isElsewhere(error);
    this.#judge(entry, error);
    const goesAgain = entry.fate === "goes again";
    this.#advance();
    return goesAgain;
  }

  /** Commands wait behind a join, since on another node's refusal they would act on the old world. */
  get #maySend(): boolean {
    return !this.#cause && !(this.isCluster && this.#sent.at(-1)?.method === "world.join");
  }

  #sendWaiting(): void {
    while (this.#link && this.#maySend && this.#waiting.length) {
      const entry = this.#waiting.shift() as Entry;
      try {
        this.#send(this.#link, entry);
      } catch (error) {
        queueMicrotask(() => entry.reject(asTumbleError(error, "bad_request")));
      }
    }
  }

  #send(link: Link, entry: Entry): void {
    entry.fate = undefined;
    const refusal = this.#owner.check(entry);
    if (refusal) {
      queueMicrotask(() => entry.reject(refusal));
    } else if (entry.resolve) {
      this.#request(link, entry);
    } else {
      link.notify(entry.method, entry.params as never);
      if (this.isCluster) this.#sent.push(entry);
      else this.#owner.applied(entry);
      if (this.#sent.length >= MAX_UNCONFIRMED) this.#confirm();
    }
  }

  #request(link: Link, entry: Entry): void {
    const end = this.#owner.begin(link, entry);
    let isAnswered = false;
    const answer = (result?: unknown, error?: TumbleError): void => {
      isAnswered = true;
      if (error) this.#judge(entry, error);
      this.#settle(this.#sent.indexOf(entry) + 1);
      end(result);
      if (!error) entry.resolve?.(result);
      else if (entry.fate === "refused") entry.reject(error);
      this.#advance();
    };
    this.#sent.push(entry);
    link
      .request(entry.method, entry.params as never, answer, (error) => answer(undefined, error))
      .catch((error: TumbleError) => {
        if (isAnswered) return;
        if (this.#link === link) this.#sent = this.#sent.filter((each) => each !== entry);
        end();
        entry.reject(error);
        this.#advance();
      });
  }

  #judge(entry: Entry, error: TumbleError): void {
    entry.fate = "refused";
    if (!this.isCluster || !isElsewhere(error) || CLUSTER_METHODS.includes(entry.method)) return;
    if (error.node || !this.#cause) this.#cause = error;
    entry.firstRefusedMs ??= performance.now();
    if (error.node) entry.redirects++;
    if (entry.redirects <= MAX_REDIRECTS && performance.now() - entry.firstRefusedMs < this.#patienceMs)
      entry.fate = "goes again";
  }

  #settle(count: number): void {
    for (let left = count; left > 0; left--) {
      const entry = this.#sent.shift() as Entry;
      if (entry.fate === "goes again") this.#refused.push(entry);
      else if (!entry.fate && !entry.resolve) this.#owner.applied(entry);
    }
  }

  /** The response to a ping comes after the refusal of any notification before it. */
  #confirm(): void {
    const last = this.#sent.at(-1);
    if (this.#isConfirming || !last || last.resolve) return;
    const link = this.#link;
    const confirmed = (): void => {
      if (this.#link !== link) return;
      this.#isConfirming = false;
      this.#settle(this.#sent.indexOf(last) + 1);
      this.#advance();
    };
    this.#isConfirming = true;
    link?.request("ping", {}).then(confirmed, confirmed);
  }

  #advance(): void {
    if (!this.#cause) this.#sendWaiting();
    else if (this.#sent.length) this.#confirm();
    else this.#link?.close(this.#cause);
  }
}
