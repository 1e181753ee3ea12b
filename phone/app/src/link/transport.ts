// One MQTT connection. Nothing above this file knows of MQTT, or of payloads as bytes.
import mqtt from "mqtt";
import { type Publication, randomId } from "../protocol";

/** How to reach a host. */
export interface Credential {
  url: string;
  username: string;
  password: string;
  /** The last level of this device's request and response topics. */
  client: string;
}

export interface Connection {
  publish(workspace: string, channel: "inbox" | "request", payload: object): void;
  /** No event follows this. */
  close(): void;
}

export interface ConnectionEvents {
  /** The subscriptions are in place. */
  opened(): void;
  received(publication: Publication): void;
  /** The last event. `refused` means that the broker turned the credential down. */
  closed(refused: boolean): void;
}

/** A silent socket is given up after one and a half of these. */
const KEEPALIVE_SECONDS = 15;
const CONNECT_TIMEOUT_MS = 10_000;
/** The CONNACK codes for a bad user name or password, and for "not authorized". */
const REFUSALS = [4, 5];

export function connect(
  { url, username, password, client }: Credential,
  events: ConnectionEvents,
): Connection {
  const socket = mqtt.connect(url, {
    // New each time: a broker ends the older of two connections with one id, and tabs share a credential.
    clientId: `app${randomId()}`,
    username,
    password,
    keepalive: KEEPALIVE_SECONDS,
    connectTimeout: CONNECT_TIMEOUT_MS,
    reconnectPeriod: 0,
    // The default timer runs in a worker made from a blob, which the CSP forbids.
    timerVariant: "native",
  });
  let live = true;
  const close = () => {
    live = false;
    socket.end(true);
  };
  const fail = (error?: Error) => {
    if (!live) return;
    close();
    events.closed(error instanceof mqtt.ErrorWithReasonCode && REFUSALS.includes(error.code));
  };

  socket.on("error", fail);
  socket.on("close", () => fail());
  socket.on("connect", () => {
    const filters = [`response/${client}`, "receipt", "change", "state", "listener"].map(
      (it) => `ws/+/${it}`,
    );
    socket.subscribe(filters, { qos: 1 }, (error) => {
      if (error) fail(error);
      else if (live) events.opened();
    });
  });
  socket.on("message", (topic, bytes) => {
    if (!live) return;
    const [, workspace, channel] = topic.split("/");
    // An exception here would stop the client from reading any further packet.
    try {
      const payload: unknown = bytes.length > 0 ? JSON.parse(new TextDecoder().decode(bytes)) : null;
      events.received({ workspace, channel, payload } as Publication);
    } catch (error) {
      console.warn(`ignored a message on ${topic}`, error);
    }
  });

  return {
    publish(workspace, channel, payload) {
      const topic = `ws/${workspace}/${channel === "request" ? `request/${client}` : channel}`;
      // Half a surrogate pair has no UTF-8 form, and would make the whole payload unreadable.
      const json = JSON.stringify(payload, (_key, value: unknown) =>
        typeof value === "string" ? value.toWellFormed() : value,
      );
      socket.publish(topic, json, { qos: 1 });
    },
    close,
  };
}
