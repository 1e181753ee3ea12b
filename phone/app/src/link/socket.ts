// One MQTT connection, which carries bytes.
import mqtt from "mqtt";
import { randomId } from "../protocol";
import { SendQueue } from "./send-queue";

export interface Login {
  url: string;
  username?: string;
  password?: string;
}

export interface Socket {
  readonly queue: SendQueue;
  /** A refusal is ignored. */
  subscribe(filters: string[]): void;
  unsubscribe(filters: string[]): void;
  /** No event follows this. */
  close(): void;
}

export interface SocketEvents {
  /** The subscriptions are sent, so a request can follow them. */
  connected(): void;
  /** The subscriptions are in place. */
  opened(): void;
  received(topic: string, payload: Uint8Array): void;
  /** The last event. */
  closed(isLoginRejected: boolean): void;
}

/** A silent socket is closed after 1.5 times this interval. */
const KEEPALIVE_SECONDS = 15;
const CONNECT_TIMEOUT_MS = 10_000;
/** The CONNACK codes for a bad user name or password, and for "not authorized". */
const LOGIN_REJECTED_CODES = [4, 5];

/** Subscribes to `channels` in every workspace. An older host or a broker's rules may refuse `optionalChannels`. */
export function openSocket(
  { url, username, password }: Login,
  channels: string[],
  optionalChannels: string[],
  events: SocketEvents,
): Socket {
  const client = mqtt.connect(url, {
    // New each time: a broker ends the older of two connections with one id, and tabs share a credential.
    clientId: `app${randomId()}`,
    username,
    password,
    keepalive: KEEPALIVE_SECONDS,
    connectTimeout: CONNECT_TIMEOUT_MS,
    reconnectPeriod: 0,
    // The default timer runs in a worker made from a blob, which the CSP forbids.
    timerVariant: "native",
    // The cache has a buffer for each of 65,536 numbers, and filling it would delay every start.
    writeCache: false,
  });
  let isOpen = true;
  const queue = new SendQueue(({ topic, payload, retain = false }, onAck) => {
    // MQTT.js is typed for Node's Buffer, but writes any bytes.
    client.publish(topic, payload as Parameters<typeof client.publish>[1], { qos: 1, retain }, (error) => {
      if (isOpen && !error) onAck();
    });
  });
  const subscribe = (filters: string[]) => void client.subscribe(filters, { qos: 1 }, () => undefined);
  const close = () => {
    isOpen = false;
    queue.close();
    client.end(true);
  };
  const fail = (error?: Error) => {
    if (!isOpen) return;
    close();
    events.closed(error instanceof mqtt.ErrorWithReasonCode && LOGIN_REJECTED_CODES.includes(error.code));
  };

  client.on("error", fail);
  client.on("close", () => fail());
  client.on("connect", () => {
    const filters = (names: string[]) => names.map((it) => `ws/+/${it}`);
    subscribe(filters(optionalChannels));
    // At QoS 1 a broker has only a few publishes in flight, which is too slow for the chunks of a file.
    const qos = (filter: string) => (filter.includes("/response/") ? 0 : 1);
    const required = filters(channels).map((filter) => [filter, { qos: qos(filter) }] as const);
    client.subscribe(Object.fromEntries(required), (error) => {
      if (error) fail(error);
      else if (isOpen) events.opened();
    });
    if (isOpen) events.connected();
  });
  client.on("message", (topic, payload) => {
    // An exception here would stop the client from reading any further packet.
    try {
      if (isOpen) events.received(topic, payload);
    } catch (error) {
      console.warn(`ignored a message on ${topic}`, error);
    }
  });

  return { queue, subscribe, unsubscribe: (filters) => void client.unsubscribe(filters), close };
}
