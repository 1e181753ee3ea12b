// One connection to a host. Nothing above this file knows of MQTT, or of payloads as bytes.
import type { Publication, Request, Submission } from "../protocol";
import { SealedConnection, type Sealing } from "./sealed";
import { decode, dial, encode, type Login } from "./socket";

/** How to reach a host. */
export interface Credential extends Login {
  /** The last level of this device's request and response topics. */
  client: string;
  /** Present if the way leads through an external broker. */
  sealed?: Sealing;
}

export interface Connection {
  submit(workspace: string, submission: Submission): void;
  request(workspace: string, request: Request): void;
  /** No event follows this. */
  close(): void;
}

/** `refused` is the host's word that this device is not paired. `barred` is only a broker's, on the login. */
export type Ending = "lost" | "refused" | "barred";

export interface ConnectionEvents {
  /** The subscriptions are in place. */
  opened(): void;
  received(publication: Publication): void;
  /** The host did not take the request `id`, or any, in this workspace. It would now. */
  missed(workspace: string, id?: string): void;
  /** The last event. */
  closed(ending: Ending): void;
}

export function connect(credential: Credential, events: ConnectionEvents): Connection {
  const { sealed, client } = credential;
  if (sealed) return new SealedConnection(credential, sealed, events);

  const socket = dial(credential, [`response/${client}`, "receipt", "change", "state", "listener"], {
    opened: () => events.opened(),
    received(topic, payload) {
      const [, workspace, channel] = topic.split("/");
      events.received({ workspace, channel, payload: decode(payload) } as Publication);
    },
    closed: (refused) => events.closed(refused ? "refused" : "lost"),
  });
  return {
    submit: (workspace, submission) => socket.publish(`ws/${workspace}/inbox`, encode(submission)),
    request: (workspace, request) => socket.publish(`ws/${workspace}/request/${client}`, encode(request)),
    close: () => socket.close(),
  };
}
