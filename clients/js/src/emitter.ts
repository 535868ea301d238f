type Listener<Args> = Args extends unknown[] ? (...args: Args) => void : never;

/** Typed events, alike in browsers and Node. */
export class Emitter<Events> {
  readonly #listeners = new Map<keyof Events, Set<unknown>>();

  on<K extends keyof Events>(name: K, listener: Listener<Events[K]>): () => void {
    const listeners = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  /** Resolves with the first value of the next such event, unless `end` comes first: that rejects with its reason. */
  next<K extends keyof Events>(name: K, end: keyof Events, reason: (value: never) => Error): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const listen = (event: keyof Events, settle: (value: never) => void): (() => void) =>
        this.on(event, ((value: never) => {
          for (const remove of removers) remove();
          settle(value);
        }) as never);
      const removers = [listen(name, resolve), listen(end, (value) => reject(reason(value)))];
    });
  }

  /** Returns whether anyone listened. A listener's exception is rethrown later, so that it can't stop the caller. */
  emit<K extends keyof Events>(name: K, ...args: Events[K] & unknown[]): boolean {
    const listeners = this.#listeners.get(name);
    if (!listeners?.size) return false;
    for (const listener of [...listeners]) {
      try {
        (listener as (...args: unknown[]) => void)(...args);
      } catch (error) {
        queueMicrotask(() => {
          throw error;
        });
      }
    }
    return true;
  }
}
