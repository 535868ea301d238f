// Pictures scenes as the viewer first shows them, after some ticks.
// Usage: node tests/js/screenshots.js FOLDER TICKS SCENE...
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../clients/js/dist/node.js";
import { launch, open, showing } from "./browser.js";
import { serve } from "./harness.js";

const [folder, ticks, ...scenes] = process.argv.slice(2);
const browser = await launch();
const context = await browser.newContext({ viewport: { width: 1000, height: 620 } });
for (const scene of scenes) {
  const endings = [];
  const server = await serve({ after: (ending) => endings.push(ending) }, scene);
  const client = await connect({ address: server.address });
  await client.world.set({ paused: true });
  const page = await open(context, server.url);
  await showing(page);
  await client.world.step({ ticks: Number(ticks) });
  await sleep(2000); // for the page's polls, which find joints and sleepers
  await page.screenshot({ path: join(folder, `${basename(scene, ".json")}.png`) });
  console.log(scene, page.errors.join("\n"));
  await page.close();
  client.close();
  for (const ending of endings) await ending();
}
await browser.close();
