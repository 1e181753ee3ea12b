// Stands between the app and Mosquitto, and adds the limits of hosted brokers.
import type { WebSocketRoute } from "@playwright/test";
import { generate, type Packet, parser } from "mqtt-packet";

export class StrictBroker {
  /** How many more times a long publish ends the connection. */
  disconnectsLeft = 0;
  mostSubscriptions = 0;

  relay(app: WebSocketRoute): void {
    const broker = app.connectToServer();
    const filters = new Set<string>();
    let accepted: number[] = [];

    onPacket(app, (packet) => {
      if (packet.cmd === "subscribe") for (const { topic } of packet.subscriptions) filters.add(topic);
      if (packet.cmd === "unsubscribe") for (const topic of packet.unsubscriptions) filters.delete(topic);
      this.mostSubscriptions = Math.max(this.mostSubscriptions, filters.size);
      if (packet.cmd === "publish") {
        if (packet.payload.length > 10_000 && this.disconnectsLeft > 0) {
          this.disconnectsLeft--;
          for (const end of [app, broker]) void end.close();
          return false;
        }
        accepted = accepted.filter((time) => time > Date.now() - 1000);
        if (accepted.length >= 10) {
          // Mosquitto acknowledges this in its turn, and its access rules drop it.
          packet.topic = "dropped";
        } else accepted.push(Date.now());
      }
      broker.send(generate(packet));
      return true;
    });

    onPacket(broker, (packet) => {
      // Nothing retained goes to a wildcard.
      if (packet.cmd === "publish" && packet.retain && !filters.has(packet.topic))
        broker.send(generate({ cmd: "puback", messageId: packet.messageId ?? 0 }));
      else app.send(generate(packet));
      return true;
    });
  }
}

/** Calls `handle` with each packet, until it returns false. */
export function onPacket(socket: WebSocketRoute, handle: (packet: Packet) => boolean): void {
  const packets = parser();
  let isOpen = true;
  packets.on("packet", (packet) => (isOpen &&= handle(packet)));
  socket.onMessage((frame) => void packets.parse(Buffer.from(frame)));
}
