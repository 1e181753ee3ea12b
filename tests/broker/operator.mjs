// An operator on MQTT.js: sends one long message, and prints its receipt and the agent's reply.
// Usage: node operator.mjs URL PROTOCOL_VERSION USERNAME PASSWORD

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const mqtt = createRequire(new URL("../../phone/app/", import.meta.url))("mqtt");
const [url, version, username, password] = process.argv.slice(2);

const client = await mqtt.connectAsync(url, {
  protocolVersion: Number(version),
  username,
  password,
  reconnectPeriod: 0,
  ca: url.startsWith("wss:") ? readFileSync("cert.pem") : undefined,
});

const seen = {};
const replied = new Promise((resolve) => {
  client.on("message", (topic, payload, { retain }) => {
    if (!retain) seen[topic.split("/").at(-1)] = JSON.parse(payload);
    if (seen.reply) resolve();
  });
});
await client.subscribeAsync(["ws/work/receipt", "ws/work/reply"], { qos: 1 });
await client.publishAsync("ws/work/inbox", "é".repeat(100_000), { qos: 1 });
await replied;
await client.endAsync();
console.log(JSON.stringify(seen));
