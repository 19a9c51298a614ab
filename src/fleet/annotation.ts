/** What an agent says of itself on its node. A stored format: fields may be added, and none changes its meaning. */
import { fieldsOf, textOf } from "../base/untrusted.ts";
import type { ScheduledShutdown } from "../model/status.ts";

export const STATUS_ANNOTATION = "kubelet-shutdown-agent/status";

/** The longest that a running agent leaves the annotation unwritten. */
export const HEARTBEAT_MS = 3_600_000;
export const LONGEST_PROBLEM = 200;
export const LONGEST_TROUBLE = 800;
const LONGEST_WORD = 64;

export interface PastRun {
  /** A report's outcome. A newer agent may know more of them. */
  readonly outcome: string;
  readonly at: string;
  /** The boot in which it happened. Agents of 0.2.0 do not say. */
  readonly bootId?: string | undefined;
  /** Why it is degraded. */
  readonly reason?: string | undefined;
}

export interface PublishedStatus {
  readonly version: string;
  readonly bootId: string;
  /** "armed", "unarmed" or "stopped". A newer agent may know more. */
  readonly state: string;
  /** Why it is unarmed. */
  readonly problem?: string | undefined;
  /** The step, the API's answer and the fix. */
  readonly stuckReturn?: string | undefined;
  readonly configFault?: string | undefined;
  /** Something is left to do of the return from the last shutdown or drill. */
  readonly returning?: true | undefined;
  readonly scheduledShutdown?: ScheduledShutdown | undefined;
  readonly writtenAt: string;
  readonly lastShutdown?: PastRun | undefined;
  readonly lastDrill?: PastRun | undefined;
}

/** Anyone who may patch the node can have written `text`, so every value is bounded. Undefined if it is damaged. */
export function parseStatus(text: string): PublishedStatus | undefined {
  let fields;
  try {
    fields = fieldsOf(JSON.parse(text));
  } catch {
    return undefined;
  }
  const [version, bootId, state] = [fields["version"], fields["bootId"], fields["state"]].map(wordOf);
  const writtenAt = timeOf(fields["writtenAt"]);
  if (!version || !bootId || !state || !writtenAt) return undefined;
  return {
    version,
    bootId,
    state,
    problem: textOf(fields["problem"])?.slice(0, LONGEST_PROBLEM),
    stuckReturn: textOf(fields["stuckReturn"])?.slice(0, LONGEST_TROUBLE),
    configFault: textOf(fields["configFault"])?.slice(0, LONGEST_TROUBLE),
    returning: fields["returning"] === true || undefined,
    scheduledShutdown: scheduleOf(fields["scheduledShutdown"]),
    writtenAt,
    lastShutdown: pastRunOf(fields["lastShutdown"]),
    lastDrill: pastRunOf(fields["lastDrill"]),
  };
}

function pastRunOf(value: unknown): PastRun | undefined {
  const [outcome, at] = [wordOf(fieldsOf(value)["outcome"]), timeOf(fieldsOf(value)["at"])];
  const [bootId, reason] = [wordOf(fieldsOf(value)["bootId"]), textOf(fieldsOf(value)["reason"])];
  return outcome && at ? { outcome, at, bootId, reason: reason?.slice(0, LONGEST_PROBLEM) } : undefined;
}

function scheduleOf(value: unknown): ScheduledShutdown | undefined {
  const [type, at] = [wordOf(fieldsOf(value)["type"]), timeOf(fieldsOf(value)["at"])];
  return type && at ? { type, at } : undefined;
}

function wordOf(value: unknown): string | undefined {
  return textOf(value)?.slice(0, LONGEST_WORD);
}

function timeOf(value: unknown): string | undefined {
  const text = textOf(value) ?? "";
  return /^\d{4}-\d\d-\d\dT[\d:.]{8,18}(Z|[+-]\d\d:\d\d)$/.test(text) && !isNaN(Date.parse(text)) ? text : undefined;
}
