// Opens a direct or a sealed connection to a host. Its callers deal with neither MQTT nor bytes.
import type { Publication } from "../protocol";
import type { Connection, ConnectionEvents, LastHello } from "./connection";
import { decode, encode } from "./payload";
import { SealedConnection, type Sealing } from "./sealed";
import { openSocket, type Login } from "./socket";

/** How to reach a host. */
export interface Credential extends Login {
  /** The last level of this device's request and response topics. */
  client: string;
  /** Present if the host is reached through an external broker. */
  sealed?: Sealing;
}

export function connect(
  credential: Credential,
  lastHello: () => LastHello | undefined,
  events: ConnectionEvents,
): Connection {
  const { sealed, client } = credential;
  if (sealed) return new SealedConnection(credential, sealed, lastHello, events);

  const channels = [`response/${client}`, "receipt", "change", "state", "listener"];
  const socket = openSocket(credential, channels, ["activity", "presence"], {
    connected: () => events.connected(),
    opened: () => events.opened(),
    received(topic, payload) {
      const [, workspace, channel] = topic.split("/");
      const decoded = decode(payload);
      if (decoded.body.length > 0) events.progressed();
      events.received({ workspace, channel, ...decoded } as Publication);
    },
    closed: (isLoginRejected) => events.closed(isLoginRejected ? "unpaired" : "lost"),
  });
  return {
    submit(workspace, submission) {
      socket.queue.push({ topic: `ws/${workspace}/inbox`, payload: encode(submission) });
    },
    request(workspace, request, body) {
      const bulk = body && { isBulk: true, onAck: () => events.progressed() };
      socket.queue.push({
        topic: `ws/${workspace}/request/${client}`,
        payload: encode(request, body),
        ...bulk,
      });
    },
    close: () => socket.close(),
  };
}
