import type { Log } from "./log.ts";

/** Trying again cannot help: the other side understood the request and said no. */
export class Refusal extends Error {
  override name = "Refusal";
}

/** The pod no longer exists, or its name now belongs to another UID. */
export class PodGone extends Error {
  override name = "PodGone";
}

/** The container runtime is down, or still starting. */
export class RuntimeAway extends Error {
  override name = "RuntimeAway";
  /** It went away while it had the request, which may have taken effect. */
  readonly inMidCall: boolean;

  constructor(inMidCall: boolean, options?: ErrorOptions) {
    super("the runtime is away", options);
    this.inMidCall = inMidCall;
  }
}

/** The message with its chain of causes, on one line. */
export function describeError(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const message = error.message || ((error as NodeJS.ErrnoException).code ?? error.name);
  return error.cause === undefined ? message : `${message}: ${describeError(error.cause)}`;
}

/** A rejection handler for a failure that is worth a warning and nothing more. */
export function warnOf(log: Log, message: string): (error: unknown) => undefined {
  return (error) => void log.warn({ error: describeError(error) }, message);
}
