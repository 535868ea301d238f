// The viewer as people use it: by imprecise hands, over slow links, on phones, and on a cluster.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../clients/js/dist/node.js";
import { assertPartsFit, drawnAt, launch, onPage, open, showing } from "./browser.js";
import {
  assertClose,
  box,
  database,
  eventually,
  GROUND,
  PATIENCE_MS,
  ROOT,
  SPACE,
  serve,
  sphere,
  token,
} from "./harness.js";

const CRATE = { shape: box(1), mass: 20, position: [0, 0.5, 0] };
const POSTS = [-4, 4].map((x) => ({ shape: box(1), motion: "static", position: [x, 0.5, 0] }));
const cameraOf = (page) =>
  page.evaluate(() => ({ target: tumble.view.target.toArray(), distance: tumble.view.distance }));

/** Responses come in order, so this outlasts a chain of three calls that the page has begun. */
async function finishCalls(page) {
  for (let trips = 0; trips < 3; trips++) await page.evaluate(() => tumble.client.ping());
}

async function adminOf(t, { address }) {
  const client = await connect({ address, timeoutMs: PATIENCE_MS });
  t.after(() => client.close());
  return client;
}

test("the viewer", async (t) => {
  const browser = await launch();
  t.after(() => browser.close());
  const desktop = await browser.newContext({ viewport: { width: 800, height: 600 }, deviceScaleFactor: 0.2 });
  desktop.setDefaultTimeout(PATIENCE_MS);
  const server = await serve(t, { settings: SPACE });
  const admin = await adminOf(t, server);
  const page = await open(desktop, server.url);
  await showing(page);
  const stateOf = (body) => admin.body.info({ body });

  let stages = 0;
  async function stage(scene, on = page) {
    const name = `stage${++stages}`;
    await admin.world.create({ name, ...scene });
    await admin.world.join({ name });
    await on.evaluate((world) => document.querySelector("#worlds").add(new Option(world)), name);
    await on.selectOption("#worlds", name);
    await showing(on, name);
  }

  await t.test("a click selects a moving body, and leaves its motion alone", async () => {
    await stage({ settings: SPACE, bodies: [{ ...CRATE, velocity: [2, 0, 0], data: Uint8Array.of(1, 171) }] });
    await page.mouse.move(...(await onPage(page, CRATE.position)));
    await page.mouse.down();
    await page.waitForSelector("#inspector:not([hidden])");
    await sleep(100);
    await admin.world.step({ ticks: 3 });
    await page.mouse.up();
    assertClose((await stateOf(1)).velocity, [2, 0, 0], 1e-6);
    assert.match(await page.textContent("#body-facts"), /0\.00 m\/s.*rad\/s.*2 bytes: 01 ab/);
    await page.keyboard.press("Backspace");
    await eventually(async () => (await admin.world.info()).bodies === 0);
  });

  await t.test("a blast tosses light and heavy bodies alike, by a few metres", async () => {
    const masses = [5000, 0.01];
    const bodies = masses.map((mass, i) => ({ shape: box(0.4), mass, position: [i - 0.5, 0.2, 0] }));
    await stage({ settings: { paused: true }, bodies: [...bodies, GROUND, ...POSTS] });
    await page.mouse.move(...(await onPage(page, [0, 0, 0])));
    await page.keyboard.press("x");
    const speedOf = async (body) => Math.hypot(...(await stateOf(body)).velocity);
    const speed = await eventually(() => speedOf(1));
    assertClose(await speedOf(2), speed, 0.2 * speed);
    assert.ok(speed > 1 && speed ** 2 / (2 * 9.81) < 5, `${speed} m/s`);
  });

  await t.test("framing leaves out strays, and Reset brings them back", async () => {
    const bodies = [{ ...CRATE, repeat: { count: [6, 1, 1], step: [1.2, 0, 0] } }, GROUND];
    await stage({ settings: { paused: true }, bodies });
    await page.waitForSelector("#reset:enabled");
    const before = await cameraOf(page);
    await admin.body.set({ body: 3, position: [2000, 0.5, 0] });
    await eventually(async () => (await drawnAt(page, 3))[0] > 1999);
    await page.keyboard.press("f");
    assertClose((await cameraOf(page)).distance, before.distance, 0.3 * before.distance);
    await page.click("#reset");
    await eventually(async () => (await stateOf(3)).position[0] < 3);
  });

  await t.test("a world that is remade elsewhere is framed anew", async () => {
    await admin.world.reset({ settings: SPACE, bodies: [{ ...CRATE, position: [5000, 0, 0] }] });
    await eventually(async () => (await cameraOf(page)).target[0] > 4990);
  });

  await t.test("following shows on its button, and a pan ends it", async () => {
    await page.mouse.click(...(await onPage(page, [5000, 0, 0])));
    await page.keyboard.press("f");
    await page.waitForSelector('#frame[aria-pressed="true"]:has-text("Unfollow")');
    await page.mouse.down({ button: "right" });
    await page.mouse.up({ button: "right" });
    await page.waitForSelector('#frame[aria-pressed="false"]');
  });

  await t.test("a joint that is replaced in one batch is drawn anew", async () => {
    const rod = (x) => ({ joints: [{ type: "distance", a: 1, anchor: CRATE.position, anchor_b: [x, 3, 0] }] });
    const rodLeansTo = (x) => page.evaluate((side) => tumble.joints.ends.some((end) => end.x === side), x);
    await stage({ settings: SPACE, bodies: [CRATE], ...rod(1) });
    await eventually(() => rodLeansTo(1));
    await admin.batch([
      ["joint.remove", { joints: [1] }],
      ["joint.create", rod(-1)],
    ]);
    await eventually(() => rodLeansTo(-1));
    assert.ok(!(await rodLeansTo(1)));
  });

  await t.test("a dynamic avatar jumps only from the ground, and goes when Walk does", async () => {
    await stage({
      settings: { paused: true, avatar: { shape: sphere(0.5) }, spawn_points: [[0, 1, 0]] },
      bodies: [GROUND],
    });
    const avatar = () => eventually(() => page.evaluate(() => tumble.client.bodies.get(tumble.client.avatar)?.id));
    const walk = async () => {
      await page.keyboard.press("v");
      await avatar();
      await finishCalls(page); // a page that has spawned its avatar sees it before it has joined again
      return avatar();
    };
    const body = await walk();
    for (const [height, speed] of [
      [3, 0],
      [0.5, 5],
    ]) {
      await admin.body.set({ body, position: [0, height, 0] });
      for (let i = 0; i < 4; i++) {
        await page.keyboard.press("Space");
        await finishCalls(page);
      }
      assertClose((await stateOf(body)).velocity[1], speed, 1e-3);
    }
    await page.keyboard.press("v");
    await eventually(async () => (await admin.world.info()).bodies === 1);
    await admin.body.remove({ bodies: [await walk()] });
    await page.waitForSelector('#walk[aria-pressed="false"]');
    await walk();
    await page.keyboard.press("v");
  });

  await t.test("each example opens with its bodies' true masses, and the camera keeps the cart in view", async () => {
    const names = readdirSync(`${ROOT}/docs/examples`).filter((name) => name.endsWith(".json"));
    const scenes = await (await fetch(`${server.url}/examples.json`)).json();
    assert.deepEqual(
      Object.keys(scenes),
      names.map((name) => name.slice(0, -5)),
    );
    for (const [name, body] of [
      ["t_handle", "handle"],
      ["ring_chain", "last"],
    ]) {
      const fromFile = await adminOf(t, await serve(t, `${ROOT}/docs/examples/${name}.json`));
      await admin.world.reset({ ...scenes[name], settings: SPACE });
      assertClose((await stateOf(body)).mass, (await fromFile.body.info({ body })).mass, 1e-3);
    }
    await page.click("#examples");
    await page.click("#example-list >> text=cart");
    await showing(page, "cart");
    await admin.batch(
      [
        ["world.set", { paused: true }],
        ["world.step", { ticks: 900 }],
      ],
      { world: "cart" },
    );
    await eventually(async () => (await drawnAt(page, "chassis"))[0] > 30 && (await cameraOf(page)).target[0] > 30);
  });

  await t.test("the harbour has its water, its conveyor and its scaled bodies", async () => {
    await page.click("#examples");
    await page.click("#example-list >> text=harbour");
    await showing(page, "harbour");
    const [sea, belt] = await page.evaluate(() =>
      ["sea", "belt"].map((name) => {
        const { look, model } = tumble.figures.get(tumble.client.bodies.get(name).id);
        return { look: look.stripes ? "belt" : look, corner: model.bounds.max.toArray() };
      }),
    );
    assert.deepEqual([sea.look, belt.look], ["fluid", "belt"]);
    assertClose([...sea.corner, ...belt.corner], [9, 2, 9, 4, 0.1, 0.7], 1e-6);
    await admin.world.destroy({ name: "harbour" });
  });

  await t.test("a world that is chosen just as the page looks for one to show is the one that it shows", async () => {
    await stage({ settings: SPACE });
    await admin.world.create({ name: "chosen", settings: SPACE });
    await page.waitForSelector('#worlds option[value="chosen"]', { state: "attached" });
    // The page's next list of worlds is held back until its world has gone and another has been chosen.
    await page.evaluate(async () => {
      const { client } = tumble;
      const { list } = client.world;
      const answer = await new Promise((take) => {
        client.world.list = () => new Promise(take);
      });
      client.world.list = list;
      await Promise.all([client.next("left"), client.world.destroy({ name: client.worldName })]);
      const worlds = await list();
      Object.assign(document.querySelector("#worlds"), { value: "chosen" }).dispatchEvent(new Event("change"));
      answer(worlds);
    });
    await finishCalls(page);
    assert.equal(await page.evaluate(() => tumble.client.worldName), "chosen");
  });

  await t.test("a player's avatar goes when Walk does, if the world allows it", async () => {
    await stage({ settings: { ...SPACE, avatar: { shape: sphere(0.5), dismissible: true } }, bodies: [CRATE] });
    await page.evaluate((jwt) => location.assign(`#token=${jwt}`), token({ sub: "bob", role: "player" }));
    await page.waitForSelector("text=bob · player");
    await showing(page, `stage${stages}`);
    for (const bodies of [2, 1, 2, 1]) {
      await page.keyboard.press("v");
      await eventually(() => page.evaluate((count) => tumble.client.bodies.size === count, bodies));
      assert.equal((await admin.world.info()).bodies, bodies);
    }
  });

  await t.test("a link with a token signs in a tab that is on that page", async () => {
    await page.evaluate((jwt) => location.assign(`#token=${jwt}`), token({ sub: "ann", role: "spectator" }));
    await page.waitForSelector("text=ann · spectator");
    assert.equal(new URL(page.url()).hash, "");
    await page.waitForSelector('#throw[title="Needs the role admin"]');
    assert.deepEqual(page.errors, []);
    await page.close();
  });

  await t.test("a crate lifts over a slow link", async (t) => {
    const slow = await desktop.newPage();
    t.after(() => slow.close());
    await slow.addInitScript(() => {
      const { send } = WebSocket.prototype;
      WebSocket.prototype.send = function (message) {
        setTimeout(() => send.call(this, message), globalThis.lagMs ?? 0);
      };
    });
    await slow.goto(server.url);
    await showing(slow);
    await stage({ bodies: [CRATE, GROUND, ...POSTS] }, slow);
    await slow.evaluate("lagMs = 150");
    await slow.mouse.move(...(await onPage(slow, [0.4, 0.5, 0.5])));
    await slow.mouse.down();
    await slow.mouse.move(...(await onPage(slow, [0.4, 2.5, 0.5])));
    await eventually(async () => (await stateOf(1)).position[1] > 1.5);
  });

  await t.test("on a phone all fits, a pinch moves no body, and the stick walks and drives", async (t) => {
    const viewport = { width: 320, height: 568 };
    const phone = await open(
      await browser.newContext({ viewport, deviceScaleFactor: 0.3, hasTouch: true, isMobile: true }),
      server.url,
    );
    t.after(() => phone.close());
    await showing(phone);
    const avatar = { shape: { type: "capsule", radius: 0.4, height: 1.8 }, motion: "character" };
    await stage({ settings: { avatar, spawn_points: [[0, 1, 3]] }, bodies: [CRATE, GROUND, ...POSTS] }, phone);
    const devtools = await phone.context().newCDPSession(phone);
    const touch = (type, ...points) =>
      devtools.send("Input.dispatchTouchEvent", { type, touchPoints: points.map(([x, y], id) => ({ x, y, id })) });

    const [x, y] = await onPage(phone, CRATE.position);
    const { distance } = await cameraOf(phone);
    await touch("touchStart", [x, y]);
    await touch("touchStart", [x, y], [x + 40, y]);
    await touch("touchMove", [x - 40, y], [x + 80, y]);
    await eventually(async () => (await cameraOf(phone)).distance < 0.6 * distance);
    await touch("touchEnd");
    assertClose((await stateOf(1)).position, CRATE.position, 0.02);

    await phone.waitForSelector("#inspector:not([hidden])");
    await phone.tap("#walk");
    await phone.waitForSelector("#walking:not([hidden])");
    await eventually(() => drawnAt(phone, 1));
    await phone.evaluate(() => tumble.inspector.select(tumble.figures.get(1)));
    await phone.waitForSelector("#inspector:not([hidden])");
    for (const size of [{ width: 667, height: 375 }, viewport]) {
      const parts = ["header", "#stats", "#inspector", "#stick", "#jump", "#grab", "#help"];
      await assertPartsFit(phone, size, parts);
    }
    await phone.tap("#remove");
    await eventually(async () => !(await drawnAt(phone, 1)));

    const body = await phone.evaluate(() => tumble.client.avatar);
    const [startX] = (await stateOf(body)).position;
    const stick = await phone.locator("#stick").boundingBox();
    await touch("touchStart", [stick.x + stick.width - 5, stick.y + stick.height / 2]);
    await eventually(async () => (await stateOf(body)).position[0] > startX + 0.5);
    await touch("touchEnd");

    await phone.tap("#examples");
    await phone.tap("#example-list >> text=track");
    await showing(phone, "track");
    await admin.world.join({ name: "track" });
    const start = (await stateOf("car")).position;
    await phone.touchscreen.tap(...(await onPage(phone, start)));
    await phone.waitForSelector("#handbrake");
    const [wheel, lever] = await Promise.all(["#stick", "#handbrake"].map((part) => phone.locator(part).boundingBox()));
    const forwardAndLeft = [wheel.x + 0.3 * wheel.width, wheel.y + 10];
    await touch("touchStart", forwardAndLeft);
    await eventually(async () => {
      const { position, wheels } = await stateOf("car");
      return position[2] < start[2] - 0.2 && wheels[0].angle > 0.05;
    });
    await phone.waitForSelector("#inspector.brief");
    await touch("touchStart", forwardAndLeft, [lever.x + 30, lever.y + 30]);
    await eventually(async () => (await stateOf("car")).wheels[2].spin === 0);
  });

  await t.test("says when there is no world, and when the server has frozen", async (t) => {
    for (const { name } of (await admin.world.list()).worlds) await admin.world.destroy({ name });
    const watcher = await desktop.newPage();
    t.after(() => watcher.close());
    // The page's seconds pass twenty times as fast once the server is frozen.
    await watcher.addInitScript(() => {
      const every = setInterval;
      globalThis.setInterval = (work, ms) =>
        every(() => {
          for (let i = 0; i < (globalThis.hurry ?? 1); i++) work();
        }, ms);
    });
    await watcher.goto(server.url);
    await watcher.waitForSelector("#empty:not([hidden])");
    server.signal("SIGSTOP");
    await watcher.evaluate("hurry = 20");
    await watcher.waitForSelector('#banner:has-text("Disconnected")');
  });

  await t.test("takes any node of a cluster, and follows its world through a move and a stop", async (t) => {
    const flags = ["--cluster", await database(t)];
    const owner = await serve(t, { settings: SPACE, bodies: [CRATE] }, { flags });
    const other = await serve(t, {}, { flags });
    const operator = await adminOf(t, other);
    const watcher = await open(desktop, other.url);
    t.after(() => watcher.close());
    await showing(watcher);
    const moveTo = (node) => operator.world.move({ name: "main", node: node.address });
    for (const [x, change] of [
      [1, () => moveTo(other)],
      [2, () => other.stop()],
    ]) {
      await change();
      await operator.body.set({ body: 1, position: [x, 0, 0] });
      await eventually(async () => (await drawnAt(watcher, 1))?.[0] > x - 0.01);
    }
    assert.equal((await operator.world.list()).worlds[0].node, owner.address);
    assert.ok(await watcher.isHidden("#banner"));
    assert.deepEqual(watcher.errors, []);
  });
});
