// The ways in which a request can fail. Decide by class and `code`, never by the message.
import type { ErrorCode } from "../protocol";
import { type Outdated, updateAdvice } from "./version";

/** No response came. */
export class UnreachableError extends Error {
  constructor(message = "the host cannot be reached") {
    super(message);
  }
}

/** The host responded with an error. A host without the feature `error_codes` gives no code. */
export class HostError extends Error {
  readonly code: ErrorCode;

  constructor(message: string, code?: ErrorCode | null) {
    super(message);
    this.code = code ?? "unknown";
  }
}

/** The request cannot succeed until one side is updated. */
export class VersionError extends Error {
  constructor(side: Outdated, hostName: string) {
    super(updateAdvice(side, hostName));
  }
}
