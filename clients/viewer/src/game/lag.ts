// A teaching aid: a slow link, to show what prediction is for.
import { type Dial, dialWebSocket } from "tumble-client";
import { element } from "../viewer/dom.js";

const EACH_WAY_MS = 75;

/** Keeps the order of what it delays, also while the switch is turned. */
function delayLine(): (work: () => void) => void {
  let queue: Promise<unknown> = Promise.resolve();
  return (work) => {
    const due = element<HTMLInputElement>("lag").checked && new Promise((resolve) => setTimeout(resolve, EACH_WAY_MS));
    queue = queue
      .then(() => due)
      .then(work)
      .catch(reportError);
  };
}

export const dialWithLag: Dial = (address, events) => {
  const [up, down] = [delayLine(), delayLine()];
  const transport = dialWebSocket(address, {
    open: events.open,
    message: (message) => down(() => events.message(message)),
    close: (reason) => down(() => events.close(reason)),
  });
  return { ...transport, send: (message) => up(() => transport.send(message)) };
};
