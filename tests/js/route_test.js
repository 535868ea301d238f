// Which of the addresses that a node gives may be dialled. Nothing is dialled here.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";
import { nodeAddress } from "../../clients/js/dist/route.js";

function check(first, token, node, dials) {
  if (dials) assert.equal(nodeAddress(first, token, node), dials);
  else assert.throws(() => nodeAddress(first, token, node), { code: "moved" }, JSON.stringify([first, node]));
}

test("the shared vectors", () => {
  const rows = JSON.parse(readFileSync(new URL("../vectors/node_addresses.json", import.meta.url)));
  for (const { first, token, given, dials } of rows) check(first, token, { address: given }, dials);
});

test("a WebSocket goes to the node's HTTP address, and never from TLS to plain", () => {
  for (const [first, http, dials] of [
    ["wss://play.example/ws", "https://n1.example", "https://n1.example/ws"],
    ["ws://play.example/ws", "https://n1.example:8443/", "https://n1.example:8443/ws"],
    ["http://127.0.0.1:7421", "http://localhost:1", "http://localhost:1/ws"],
    ["wss://play.example/ws", "http://n1.example"],
    ["HTTPS://play.example", "ws://127.0.0.1:7421"],
    ["http://127.0.0.1:7421", "http://localhost@n1.example"],
    ["ws://play.example/ws", "n1.example:7421"],
    ["ws://play.example/ws", null],
  ])
    check(first, true, { address: "n1.example:7420", http }, dials);
});
