// The sample game, in headless Chromium, with its backend in a page and under Node. Every wait is for a state, never
// for a time; where the rules wait for ticks, the test steps the world.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { connect } from "../../clients/js/dist/node.js";
import { assertPartsFit, launch, open } from "./browser.js";
import { eventually, PATIENCE_MS, scratch, serve, token } from "./harness.js";

const WORLD = "football";
const ADMIN = token({ sub: "op", role: "admin" });
const AT_REST = { velocity: [0, 0, 0], angular_velocity: [0, 0, 0] };
/** Inside the goal at which each team shoots. */
const NETS = { red: [0, 1.3, -38], blue: [0, 1.3, 38] };

const says = (page, selector, text) => page.waitForSelector(`${selector}:has-text("${text}")`);
const playsFor = (page, team) => page.waitForSelector(`body[data-team="${team}"]`, { state: "attached" });
const scoreIs = (page, score) => says(page, "#score", score);
const faults = (page) => page.errors.filter((error) => !/WebSocket connection/.test(error));

/** Resolves once the page drives a car under a name other than `former`, and gives the car's name and that one. */
function carOf(page, former) {
  const read = () => globalThis.tumble?.player.car && [tumble.player.car.name, tumble.player.car.owner];
  return eventually(async () => {
    const [name, owner] = (await page.evaluate(read)) ?? [];
    return owner !== undefined && owner !== former && { name, owner };
  });
}

/** A client in the game's world, once there is one. */
async function clientOf(t, server, token) {
  const options = { address: server.address, token, world: WORLD, timeoutMs: PATIENCE_MS, reconnect: false };
  const client = await eventually(() => connect(options).catch(() => {}));
  t.after(() => client.close());
  return client;
}

const matchOf = async (client) => (await client.world.info()).settings.data;

/** With a tick in the same batch, so that the sensor sees the ball before a late kick-off can take it away. */
function shoot(admin, team) {
  return admin.batch([
    ["body.set", { body: "ball", position: NETS[team], ...AT_REST }],
    ["world.set", { paused: true }],
    ["world.step", { ticks: 1 }],
    ["world.set", { paused: false }],
  ]);
}

/** Steps the world, and resolves with the match once the backend has dealt with all up to then. */
async function after(admin, ticks) {
  const [, { tick }] = await admin.batch([
    ["world.set", { paused: true }],
    ["world.step", { ticks }],
    ["world.set", { paused: false }],
  ]);
  await eventually(async () => (await matchOf(admin)).tick > tick);
  return matchOf(admin);
}

/** Runs the backend as the server hands it out. The result stops it. */
async function startBackend(t, server) {
  const file = join(scratch(t), "backend.mjs");
  writeFileSync(file, await (await fetch(`${server.url}/backend.mjs`)).text());
  const env = { SERVER: server.address, TOKEN: ADMIN };
  const child = spawn(process.execPath, [file], { env, stdio: ["ignore", "ignore", "inherit"] });
  const stop = async () => child.kill("SIGKILL") && (await once(child, "exit"));
  t.after(stop);
  return stop;
}

test("car football", async (t) => {
  const browser = await launch();
  t.after(() => browser.close());
  const visit = async (t, server, { prepare, ...device } = {}) => {
    const context = await browser.newContext({
      viewport: { width: 900, height: 500 },
      deviceScaleFactor: 0.1,
      ...device,
    });
    t.after(() => context.close());
    context.setDefaultTimeout(PATIENCE_MS);
    // Drawing in software would take both cores of a small machine at the full frame rate.
    await context.addInitScript(() => {
      globalThis.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 50);
    });
    if (prepare) await context.addInitScript(prepare);
    return open(context, `${server.url}/game.html`);
  };

  await t.test("where guests are admins, and no backend runs", async (t) => {
    const server = await serve(t);
    let page = await visit(t, server);
    await playsFor(page, "red");
    let admin = await clientOf(t, server, ADMIN);
    const car = () => admin.body.info({ body: "red 1" });

    await t.test("the keys steer, and drive the ball into the goal", async () => {
      await page.keyboard.down("a");
      await eventually(async () => (await car()).wheels[0].angle > 0.1);
      await page.keyboard.up("a");
      await eventually(async () => (await car()).wheels[0].angle === 0);
      await admin.body.set({ body: "ball", position: [0, 1.2, -26], ...AT_REST });
      await admin.group.set({ name: "red 1", position: [0, 0, -20], rotation: [0, 0, 0, 1], ...AT_REST });
      await page.keyboard.down("w");
      // The world waits for the key to be let go, or a slow page would drive on after the kick-off.
      await eventually(async () => (await matchOf(admin)).score.red === 1);
      await admin.world.set({ paused: true });
      await scoreIs(page, "1 : 0");
      await page.keyboard.up("w");
      await page.evaluate(() => tumble.client.ping());
      assert.equal((await after(admin, 120)).goal, undefined);
      assert.ok((await car()).position[2] > -15, "the car has gone back for the kick-off");
    });

    await t.test("with lag, the car is drawn ahead of the last snapshot only while it is predicted", async () => {
      const start = () => admin.group.set({ name: "red 1", position: [15, 0, 25], rotation: [0, 0, 0, 1], ...AT_REST });
      /** In metres, down the pitch. */
      const lead = async () => {
        if ((await car()).position[2] < -20) await start();
        return page.evaluate(({ car } = tumble.player) => car.position[2] - tumble.figures.get(car.id).position.z);
      };
      await admin.body.set({ body: "ball", layer: 1 }); // the sensors don't see it, so a car that strays can't score
      await start();
      await page.check("#lag");
      await page.keyboard.down("ArrowUp");
      await eventually(() => lead().then((metres) => metres > 1 && metres < 15));
      await page.uncheck("#predict");
      await eventually(() => lead().then((metres) => metres < -0.1 && metres > -15));
      await page.keyboard.up("ArrowUp");
      await page.check("#predict");
      await page.uncheck("#lag");
    });

    await t.test("R puts a flipped car on its wheels, back at its start", async () => {
      await admin.group.set({ name: "red 1", position: [10, 2, -10], rotation: [0, 0, 1, 0], ...AT_REST });
      await page.keyboard.press("r");
      await eventually(() => car().then(({ position, wheels }) => position[2] > 0 && wheels.every((w) => w.grounded)));
    });

    await t.test("the match goes on after the server restarts without its worlds", async () => {
      await server.stop();
      await says(page, "#banner", "Disconnected");
      await server.start();
      admin = await clientOf(t, server, ADMIN);
      await eventually(async () => (await car()).owner);
      await page.waitForSelector("#banner", { state: "hidden" });
      await playsFor(page, "red");
      await scoreIs(page, "1 : 0");
    });

    await t.test("a win stands, wherever the ball goes, until a rematch", async () => {
      for (const score of ["2 : 0", "3 : 0"]) {
        await shoot(admin, "red");
        await scoreIs(page, score);
        await after(admin, 120);
      }
      await admin.body.set({ body: "ball", position: [0, 1.2, 0], layer: 3 }); // the sensors see it again
      await after(admin, 1);
      await shoot(admin, "blue");
      const { winner, score } = await after(admin, 300);
      assert.deepEqual([winner, score], ["red", { red: 3, blue: 0 }]);
      await says(page, "#notice", "The red team wins!");
      await page.click("#rematch");
      await scoreIs(page, "0 : 0");
    });

    await t.test("a destroyed world gives a message, and a way to a new match", async () => {
      await admin.world.destroy({ name: WORLD });
      await says(page, "#notice", "The match was closed");
      await Promise.all([page.waitForEvent("load"), page.click("#again")]);
      await playsFor(page, "red");
      assert.deepEqual(faults(page), []);
    });

    await t.test("a duplicate of the tab is a rival, and runs the match once the first has closed", async () => {
      admin = await clientOf(t, server, ADMIN);
      const first = page;
      [page] = await Promise.all([first.context().waitForEvent("page"), first.evaluate(() => void open(location))]);
      await Promise.all([playsFor(page, "red"), playsFor(first, "blue")]);
      await first.close();
      await shoot(admin, "red");
      assert.equal((await after(admin, 130)).score.red, 1);
    });

    await t.test("a backend under Node takes over from the page", async (t) => {
      await startBackend(t, server);
      await eventually(async () => (await matchOf(admin)).backend.player === "op");
      await after(admin, 120);
      await shoot(admin, "blue");
      await scoreIs(page, "1 : 1");
    });
  });

  await t.test("where guests are players, on a phone", async (t) => {
    const server = await serve(t, {}, { guest: "player" });
    const viewport = { width: 320, height: 568 };
    const keepSocket = () => {
      globalThis.WebSocket = class extends WebSocket {
        constructor(url) {
          super(url);
          globalThis.socket = this;
        }
      };
    };
    const page = await visit(t, server, { viewport, hasTouch: true, isMobile: true, prepare: keepSocket });

    await says(page, "#notice", "Waiting for the game's backend");
    let stopBackend = await startBackend(t, server);
    await t.test("a page that was opened before the world existed plays once it does", () => playsFor(page, "red"));
    const admin = await clientOf(t, server, ADMIN);
    const owners = async () => (await matchOf(admin)).seats.map(({ team, player }) => [team, player]);
    const ask = async (client, data) => {
      await client.message.send({ data });
      return client.session.player;
    };
    const rival = await ask(await clientOf(t, server), { type: "join", key: "the rival's" });
    await eventually(async () => (await owners()).length === 2);

    await t.test("a guest keeps its team and car through a reload, and through a dropped link", async () => {
      for (const interrupt of [() => page.reload(), () => page.evaluate(() => socket.close())]) {
        const before = await carOf(page);
        await interrupt();
        const { name, owner } = await carOf(page, before.owner);
        assert.equal(name, "red 1");
        assert.deepEqual(await owners(), [
          ["red", owner],
          ["blue", rival],
        ]);
      }
    });

    await t.test("nothing that a player can read or send takes another's car", async () => {
      const before = await owners();
      const other = await clientOf(t, server);
      const { id, player } = (await matchOf(other)).seats[0];
      for (const data of [7, "join", [], { type: "join" }, { type: "join", key: {} }, { type: "respawn" }])
        await ask(other, data);
      await assert.rejects(other.vehicle.drive({ body: "red 1", throttle: 1 }), { code: "forbidden" });
      for (const key of [id, id.slice(1), player]) await ask(await clientOf(t, server), { type: "join", key });
      await ask(await clientOf(t, server, token({ sub: id.slice(1), role: "player" })), { type: "join", key: "" });
      await eventually(async () => (await owners()).length === 6);
      await ask(other, { type: "join", key: "one too many" });
      await after(admin, 1);
      const teams = await owners();
      assert.deepEqual([teams.slice(0, 2), teams.length], [before, 6]);
      assert.equal(teams.filter(([team]) => team === "red").length, 3);
    });

    await t.test("the controls fit either way up, and steer and drive together", async () => {
      for (const size of [{ width: 568, height: 320 }, viewport]) {
        const parts = ["header", "#score", "nav", "#hint", "#stick", "#go", "#back", "#handbrake"];
        await assertPartsFit(page, size, parts);
      }
      const [stick, go] = await Promise.all(["#stick", "#go"].map((part) => page.locator(part).boundingBox()));
      const touchPoints = [
        { id: 0, x: stick.x + stick.width - 8, y: stick.y + stick.height / 2 },
        { id: 1, x: go.x + go.width / 2, y: go.y + go.height / 2 },
      ];
      const devtools = await page.context().newCDPSession(page);
      const wheel = async () => (await admin.body.info({ body: "red 1" })).wheels[0];
      await devtools.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints });
      await eventually(() => wheel().then(({ angle, spin }) => angle < -0.05 && spin > 5));
      await devtools.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
      await eventually(async () => Math.abs((await wheel()).angle) < 1e-3);
    });

    await t.test("a goal that the backend was down for counts once", async () => {
      // The last test's driving may have scored, or have left the ball on its way to a goal.
      await admin.group.set({ name: "red 1", position: [15, 0, 0], rotation: [0, 0, 0, 1], ...AT_REST });
      await admin.body.set({ body: "ball", position: [0, 1.2, 0], ...AT_REST });
      await after(admin, 1);
      await after(admin, 120);
      const { score } = await matchOf(admin);
      await stopBackend();
      await shoot(admin, "blue");
      await admin.batch([
        ["world.set", { paused: true }],
        ["world.step", { ticks: 130 }],
      ]); // paused, so that the server keeps the event however long the backend takes to start
      stopBackend = await startBackend(t, server);
      await scoreIs(page, `${score.red} : ${score.blue + 1}`);
      assert.equal((await after(admin, 120)).score.blue, score.blue + 1);
    });

    await t.test("a seat is freed a minute after its player has left", async () => {
      await admin.client.kick({ player: rival });
      await eventually(async () => (await owners())[1][1] === undefined);
      assert.equal((await after(admin, 3600)).seats.length, 5);
      await assert.rejects(admin.group.info({ name: "blue 1" }), { code: "not_found" });
      assert.deepEqual(faults(page), []);
    });

    await t.test("a rematch that is asked for while the backend is away starts once it is back", async () => {
      while (!(await after(admin, 130)).winner) {
        await shoot(admin, "red");
        await after(admin, 1);
      }
      await stopBackend();
      await admin.batch([
        ["world.set", { paused: true }],
        ["world.step", { ticks: 300 }],
        ["world.set", { paused: false }],
      ]);
      await eventually(() => page.evaluate(() => !tumble.player.hasBackend));
      await page.tap("#rematch");
      stopBackend = await startBackend(t, server);
      await scoreIs(page, "0 : 0");
    });
  });

  await t.test("a server with no guests asks for a token, and its restart keeps the match", async (t) => {
    const server = await serve(t, {}, { guest: "none", flags: ["--data", scratch(t)] });
    await startBackend(t, server);
    const page = await visit(t, server);
    await says(page, "#token-reason", "needs a token");
    await page.fill("#token", token({ sub: "ann", role: "player", world: WORLD }));
    await page.keyboard.press("Enter");
    await playsFor(page, "red");
    await shoot(await clientOf(t, server, ADMIN), "red");
    await scoreIs(page, "1 : 0");

    await server.stop();
    await says(page, "#banner", "Disconnected");
    await server.start();
    await page.waitForSelector("#banner", { state: "hidden" });
    const admin = await clientOf(t, server, ADMIN);
    await after(admin, 120);
    await shoot(admin, "blue");
    await scoreIs(page, "1 : 1");
    assert.deepEqual([await carOf(page), faults(page)], [{ name: "red 1", owner: "ann" }, []]);
  });

  await t.test("a browser without WebGL 2 is told so", async (t) => {
    const withoutWebGl = () => {
      HTMLCanvasElement.prototype.getContext = () => null;
    };
    const page = await visit(t, await serve(t), { prepare: withoutWebGl });
    await says(page, "#banner", "The game needs WebGL 2");
    // three.js logs the cause. An uncaught error would have a stack.
    assert.deepEqual(
      page.errors.filter((error) => /\n\s+at /.test(error)),
      [],
    );
  });
});
