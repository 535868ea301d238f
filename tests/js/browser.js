// Headless Chromium, drawing in software. CHROMIUM names one that is not `chromium` on the PATH.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { PATIENCE_MS } from "./harness.js";

export function launch() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-quic", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"],
  });
}

/** A new tab, whose `errors` gathers all that would be red in the console. */
export async function open(context, url) {
  const page = await context.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  page.errors = [];
  page.on("pageerror", (error) => page.errors.push(error.stack));
  page.on("console", (message) => message.type() === "error" && page.errors.push(message.text()));
  await page.goto(url);
  return page;
}

/** Resolves once the viewer has framed the world and has every shape. */
export function showing(page, world = "main") {
  return page.waitForSelector(`body[data-world="${world}"]`, { state: "attached" });
}

/** Where a point of the world is on the page. */
export function onPage(page, point) {
  return page.evaluate((place) => {
    const { camera } = tumble.view;
    const { x, y } = camera.position.clone().fromArray(place).project(camera);
    return [((x + 1) / 2) * innerWidth, ((1 - y) / 2) * innerHeight];
  }, point);
}

/** Where the page draws a body. */
export function drawnAt(page, body) {
  return page.evaluate((id) => tumble.figures.get(tumble.client.bodies.get(id)?.id)?.position.toArray(), body);
}

/** Resizes the page. Each of `parts`, which are selectors, must then be wholly on it and overlap no other. */
export async function assertPartsFit(page, size, parts) {
  await page.setViewportSize(size);
  await page.waitForFunction(({ width, height }) => innerWidth === width && innerHeight === height, size);
  const boxes = await Promise.all(parts.map((part) => page.locator(part).boundingBox()));
  boxes.forEach((a, i) => {
    assert.ok(a.x >= 0 && a.y >= 0 && a.x + a.width <= size.width && a.y + a.height <= size.height, parts[i]);
    const overlaps = (b) =>
      b !== a && a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
    assert.equal(parts[boxes.findIndex(overlaps)], undefined, `${parts[i]} at ${size.width} px`);
  });
}
