// The pages as the server serves them, in headless Chromium. Drawing in software is slow, so the worlds are small and
// mostly still, and every wait is for a state, never for a time.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "../../clients/js/dist/node.js";
import { drawnAt, launch, onPage, open, showing } from "./browser.js";
import { bundle } from "./bundle.js";
import { assertClose, box, eventually, GROUND, PATIENCE_MS, serve, sphere, token } from "./harness.js";
import { IN_A_BROWSER, samplesFor } from "./samples.js";

const MARKUP = '<img src=x onerror="console.error(1)">';
const CRATE = { name: MARKUP, data: { note: "<b>x</b>" }, shape: box(1, 2, 3), mass: 12, position: [0, 1, 0] };
const YARD = {
  settings: {
    avatar: { shape: { type: "capsule", radius: 0.4, height: 1.8 }, motion: "character" },
    spawn_points: [[0, 1, 20]],
  },
  bodies: [GROUND, CRATE, { shape: sphere(0.5), position: [-4, 0.5, -3] }],
};

const text = (page, selector) => page.textContent(selector);
const distance = (a, b) => Math.hypot(...a.map((x, i) => x - b[i]));

async function adminOf(t, server) {
  const client = await connect({
    address: server.address,
    token: token({ sub: "op", role: "admin" }),
    timeoutMs: PATIENCE_MS,
  });
  t.after(() => client.close());
  return client;
}

test("in a browser", async (t) => {
  const browser = await launch();
  t.after(() => browser.close());
  const context = await browser.newContext({ viewport: { width: 900, height: 600 }, deviceScaleFactor: 0.25 });
  const visit = async (t, url) => {
    const page = await open(context, url);
    t.after(() => page.close());
    return page;
  };

  await t.test("the viewer", async (t) => {
    const server = await serve(t, YARD);
    const admin = await adminOf(t, server);
    const page = await visit(t, server.url);
    const requests = [];
    page.on("request", (request) => requests.push(request.url()));
    await showing(page);

    await t.test("dims a sleeping body", async () => {
      await eventually(() => page.evaluate(() => tumble.figures.get(2).isAsleep));
      assert.deepEqual((await admin.body.get({ bodies: [2] })).asleep, [true]);
    });

    await t.test("shows a selected body's mass and moments, and its name and data as text", async () => {
      await page.mouse.click(...(await onPage(page, [0, 1, 0])));
      await page.waitForSelector("#inspector:not([hidden])");
      assert.equal(await text(page, "#body-name"), MARKUP);
      assert.match(await text(page, "#body-facts"), /Mass12 kg.*Velocity.*\{"note":"<b>x<\/b>"\}/);
      assert.deepEqual(await page.locator("#body-inertia span").allTextContents(), ["5", "10", "13"]);
      assert.equal(await page.locator("#inspector img, #inspector b").count(), 0);
      await page.keyboard.press("Escape");
    });

    await t.test("drags a body in one page, and another sees it move", async (t) => {
      const watcher = await visit(t, server.url);
      await showing(watcher);
      const picture = () => watcher.screenshot({ clip: { x: 280, y: 70, width: 390, height: 420 } });
      const before = await picture();
      const [x, y] = await onPage(page, [0, 2, 0]);
      await page.mouse.move(x, y);
      await page.mouse.down();
      await page.mouse.move(x + 60, y - 150);
      await eventually(async () => (await drawnAt(watcher, 2))[1] > 2);
      await page.mouse.up();
      await eventually(async () => (await admin.body.get({ bodies: [2] })).position[1] < 1.9); // let go, it falls
      await admin.world.set({ paused: true });
      const { position } = await admin.body.get({ bodies: [2] });
      await eventually(async () => distance(await drawnAt(watcher, 2), position) < 0.005);
      assert.ok(!before.equals(await picture()));
      assert.deepEqual(watcher.errors, []);
    });

    await t.test("steps, throws and plays", async () => {
      await page.waitForSelector('#pause[aria-pressed="true"]');
      const { tick } = await admin.world.info();
      await page.keyboard.press("n");
      await page.keyboard.press("t");
      await eventually(() => drawnAt(page, 4));
      await eventually(async () => (await admin.world.info()).tick === tick + 1);
      await admin.body.remove({ bodies: [4] });
      await page.keyboard.press("p");
      await eventually(async () => (await admin.world.info()).tick > tick + 1);
      await eventually(async () => /^[\d.]+ ms$/.test(await text(page, "#step-plot b")));
    });

    await t.test("blasts a body into the air", async () => {
      await admin.world.set({ paused: true });
      await admin.body.set({ body: 2, position: CRATE.position, rotation: [0, 0, 0, 1], velocity: [0, 0, 0] });
      await eventually(async () => distance(await drawnAt(page, 2), CRATE.position) < 0.005);
      await page.mouse.move(...(await onPage(page, [0.5, 0.2, 0])));
      await page.keyboard.press("x");
      await eventually(async () => (await admin.body.get({ bodies: [2] })).velocity[1] > 0.5);
    });

    await t.test("follows the selection", async () => {
      await page.mouse.click(...(await onPage(page, CRATE.position)));
      await page.keyboard.press("f");
      await admin.body.set({ body: 2, position: [-20, 1, 0] });
      await eventually(
        async () => distance(await page.evaluate(() => tumble.view.target.toArray()), [-20, 1, 0]) < 0.1,
      );
      await page.keyboard.press("Escape");
    });

    await t.test("walks an avatar of either kind away from the camera", async () => {
      await admin.world.set({ paused: false });
      await page.keyboard.press("v");
      const body = await eventually(() => page.evaluate(() => tumble.client.avatar));
      const start = { position: [30, 1, 20], rotation: [0, 0, 0, 1], velocity: [0, 0, 0], angular_velocity: [0, 0, 0] };
      for (const motion of ["character", "dynamic"]) {
        await admin.body.set({ body, motion, ...start });
        await page.keyboard.down("w");
        await eventually(async () => (await admin.body.get({ bodies: [body] })).position[2] < 18);
        await page.keyboard.up("w");
      }
      await admin.world.set({ paused: true });
    });

    await t.test("switches worlds, and leaves one that is destroyed", async () => {
      await admin.world.create({
        name: "far",
        settings: { paused: true },
        bodies: [{ shape: box(1), position: [9e6, 0, 0] }],
      });
      await page.selectOption("#worlds", "far");
      await showing(page, "far");
      assertClose(await drawnAt(page, 1), [9e6, 0, 0], 0);
      assert.match(page.url(), /\?world=far$/);
      await admin.world.destroy({ name: "far" });
      await showing(page, "main");
    });

    await t.test("runs the manual's sample", async () => {
      const [{ code }, ...others] = samplesFor(server).filter((sample) => sample.code.startsWith(IN_A_BROWSER));
      assert.deepEqual(others, []);
      const printed = page.waitForEvent("console", (message) => /^\d+ bodies$/.test(message.text()));
      const body = bundle(`${code}client.close();`);
      await page.route("**/sample.js", (route) => route.fulfill({ contentType: "text/javascript", body }));
      await page.evaluate('import("/sample.js").then(() => {})');
      await printed;
    });

    await t.test("has logged no error, and asked no other server for anything", () => {
      assert.deepEqual([...page.errors, ...requests.filter((url) => !url.startsWith(server.url))], []);
    });

    await t.test("says when it is disconnected, and reconnects", async () => {
      await server.stop();
      await eventually(async () => /Disconnected/.test(await text(page, "#banner")));
      await server.start();
      await page.waitForSelector("#banner", { state: "hidden" });
      await eventually(async () => distance((await drawnAt(page, 2)) ?? [9, 9, 9], CRATE.position) < 0.05);
      assert.deepEqual(
        page.errors.filter((error) => !/WebSocket connection .* failed/.test(error)),
        [],
      );
    });
  });

  await t.test("a server with no guests asks for a token, whose role sets the tools", async (t) => {
    const server = await serve(t, { settings: { paused: true } }, { guest: "none" });
    const page = await visit(t, `${server.url}/#token=wrong`);
    await eventually(async () => /refused the token/.test(await text(page, "#token-reason")));
    assert.equal(new URL(page.url()).hash, "");
    await page.fill("#token", token({ sub: MARKUP, role: "player" }));
    await page.keyboard.press("Enter");
    await showing(page);
    assert.equal(await text(page, "#state"), `${MARKUP} · player`);
    assert.deepEqual([await page.isEnabled("#walk"), await page.isEnabled("#throw"), page.errors], [true, false, []]);
  });
});
