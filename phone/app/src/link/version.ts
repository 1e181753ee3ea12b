// Decides whether a host would understand what the app sends.
import { type Feature, PROTOCOL_VERSION, type Welcome } from "../protocol";

export type HostVersion = Pick<Welcome, "protocol" | "features">;

/** The side that must be updated. */
export type Outdated = "app" | "host";

/** A host that gives no version has protocol 1 and no features. */
export function versionOf({ protocol = 1, features = [] }: Partial<HostVersion> = {}): HostVersion {
  return { protocol, features };
}

/** Returns undefined if the host speaks the app's protocol and has every feature in `needs`. */
export function outdatedSide(
  { protocol, features }: HostVersion,
  needs: Feature[] = [],
): Outdated | undefined {
  if (protocol > PROTOCOL_VERSION) return "app";
  if (protocol < PROTOCOL_VERSION || needs.some((it) => !features.includes(it))) return "host";
  return undefined;
}

export function updateAdvice(side: Outdated, hostName: string): string {
  return side === "host"
    ? `Update mship on ${hostName}: it is too old for this app.`
    : `Update this app: it is too old for ${hostName}. Close it and open it again. If you exported it, export it again first.`;
}
