// Text reaches the page only through `textContent` and text nodes, so names and data can never be markup.
import { TumbleError } from "tumble-client";

const TOAST_MS = 4000;
let toastTimer: ReturnType<typeof setTimeout> | undefined;

export function element<Type extends HTMLElement = HTMLElement>(id: string): Type {
  return document.getElementById(id) as Type;
}

/** Leaves unchanged text alone, so that it can stay selected. */
export function setText(target: Element, text: string): void {
  if (target.textContent !== text) target.textContent = text;
}

/** Fills a description list. */
export function setRows(list: HTMLElement, rows: [label: string, value: string][]): void {
  const cells = rows.flat();
  while (list.children.length > cells.length) list.lastElementChild?.remove();
  cells.forEach((text, i) => {
    setText(list.children[i] ?? list.appendChild(document.createElement(i % 2 ? "dd" : "dt")), text);
  });
}

export function toast(text: string): void {
  const box = element("toast");
  box.textContent = text;
  box.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => {
    box.hidden = true;
  }, TOAST_MS);
}

/** Says what the person can do about a refusal, where the protocol's own words wouldn't. */
export function explain({ code, message }: TumbleError): string {
  const role = /needs the role (\w+)/.exec(message)?.[1];
  if (code === "forbidden" && role) return `That needs the role ${role}. Click your name at the top to enter a token.`;
  if (code === "connection" || code === "timeout") return "The server can't be reached now. Try again once it is back.";
  return message;
}

/** For what the user asked for: shows a refusal. */
export function complain(error: unknown): void {
  if (!(error instanceof TumbleError)) throw error;
  toast(explain(error));
}

/** For reads that are repeated anyway: a body or a world may go, or the connection break, at any time. */
export function shrug(error: unknown): undefined {
  if (!(error instanceof TumbleError)) throw error;
}

/** Runs `work` again `periodMs` after each run has ended, while the page is in sight. */
export function poll(periodMs: number, work: () => Promise<unknown>): void {
  const run = async (): Promise<void> => {
    try {
      if (!document.hidden) await work().catch(shrug);
    } finally {
      setTimeout(run, periodMs);
    }
  };
  setTimeout(run, 0);
}

/** Three significant digits, and an exponent only for the very large and small. */
export function brief(value: number): string {
  const size = Math.abs(value);
  if (size && (size < 1e-3 || size >= 1e7)) return value.toExponential(2);
  return size >= 1000 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(3)));
}

/** Whether a key press is meant for a field or for the browser. */
export function isTyping(event: KeyboardEvent): boolean {
  const inField = event.target instanceof Element && event.target.closest("input, select, dialog") !== null;
  return inField || event.ctrlKey || event.metaKey || event.altKey;
}
