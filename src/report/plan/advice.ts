/** Settings of an add-on that let its pods stop within their grace. */
import { quote } from "shlex";
import type { Plan } from "../../plan/plan.ts";
import { DEFAULT_SMART_SECONDS, FAST_SECONDS, type SlowDatabase, slowDatabases } from "../../plan/smart-shutdown.ts";
import { printable } from "../../text/printable.ts";
import type { Style } from "../../text/style.ts";
import { seconds, someOf, wrap } from "../../text/words.ts";

export interface Advice {
  readonly setting: string;
  readonly value: number;
  /** As namespace/name. */
  readonly pods: readonly string[];
  readonly message: string;
  /** For a shell. It may have several lines. */
  readonly command: string;
}

export function adviceFor(plan: Plan): Advice[] {
  return slowDatabases(plan).map(onSmartShutdown);
}

function onSmartShutdown({ namespace, cluster = "NAME", pods, graceMs, smartSeconds }: SlowDatabase): Advice {
  const message = [
    `${someOf(pods)} may be killed after ${seconds(graceMs)}: CloudNativePG waits up to smartShutdownTimeout`,
    `(${DEFAULT_SMART_SECONDS}s by default) for clients to leave before its fast shutdown.`,
    ...(graceMs > FAST_SECONDS * 1000 ? [] : [`That needs ${FAST_SECONDS}s, so give the pod more time too.`]),
    `Set smartShutdownTimeout to ${smartSeconds} with the command below, unless yours is lower.`,
    "The agent cannot see that setting, so this advice stays until the Cluster's stopDelay fits too.",
  ];
  const word = (text: string): string => quote(printable(text));
  const command = [
    `kubectl ${word(`--namespace=${namespace}`)} patch ${word(`clusters.postgresql.cnpg.io/${cluster}`)} \\`,
    `  --type=merge --patch='{"spec":{"smartShutdownTimeout":${smartSeconds}}}'`,
  ];
  return {
    setting: "smartShutdownTimeout",
    value: smartSeconds,
    pods,
    message: message.join(" "),
    command: command.join("\n"),
  };
}

export function renderAdvice({ message, command }: Advice, style: Style): string[] {
  return [...wrap(printable(message), style.columns), ...command.split("\n").map((line) => `  ${printable(line)}`)];
}
