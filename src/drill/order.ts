import { formatDuration } from "../base/duration.ts";
import { ConfigError } from "../config/errors.ts";
import { drillOrder } from "../model/formats.ts";
import { type DrillOrder, GUARD_IDS } from "../plan/drill.ts";
import { parseSelector } from "../plan/selector.ts";
import { printable } from "../text/printable.ts";

const MAX_HOLD_MS = 3_600_000;
const MAX_REASON_LENGTH = 500;

type Unchecked = Omit<DrillOrder, "ignoredGuards"> & { readonly ignoredGuards: readonly string[] };

/** Throws a ConfigError that names the flag. */
export function checkOrder({ selector, holdMs, reason = "", ignoredGuards }: Unchecked): void {
  // An unset variable in a script must not widen a drill to the whole node.
  if (selector?.trim() === "") throw new ConfigError("--selector is empty; leave it out to drill every pod");
  try {
    parseSelector(selector ?? "");
  } catch (cause) {
    throw new ConfigError(`--selector: ${(cause as SyntaxError).message}`, { cause });
  }
  if (!(holdMs >= 0 && holdMs <= MAX_HOLD_MS))
    throw new ConfigError(`--hold: ${formatDuration(holdMs)} is too long without a kubelet; write at most 1h`);
  if (reason.length > MAX_REASON_LENGTH)
    throw new ConfigError(`--reason: it has ${reason.length} characters; write at most ${MAX_REASON_LENGTH}`);
  const unknown = ignoredGuards.find((id) => !(GUARD_IDS as readonly string[]).includes(id));
  if (unknown !== undefined)
    throw new ConfigError(`--ignore-guard: there is no "${printable(unknown)}"; write one of ${GUARD_IDS.join(", ")}`);
}

/** For what comes through the socket. An option that this version does not know might have narrowed the drill. */
export function readOrder(value: unknown): DrillOrder {
  const { data } = drillOrder.strict().safeParse(value);
  if (!data) throw new ConfigError("the running agent does not understand these options; restart it, and try again");
  checkOrder(data);
  return data;
}
