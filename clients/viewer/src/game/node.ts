// Runs the backend under Node: SERVER=127.0.0.1:7420 TOKEN=… node backend.mjs
/// <reference types="node" />
import { connect } from "tumble-client";
import { Backend } from "./backend.js";

let lastLine = "";

/** A server that stays down gives the same line again and again. */
function log(line: string): void {
  if (line !== lastLine) console.log(`backend: ${line}`);
  lastLine = line;
}

const options = { address: process.env.SERVER, token: process.env.TOKEN, reconnect: false };
await new Backend(() => connect(options), false, log).run().catch((error: Error) => {
  console.error(`backend: ${error.message}. It needs an admin's token in TOKEN, and the server's HOST:PORT in SERVER.`);
  process.exitCode = 1;
});
