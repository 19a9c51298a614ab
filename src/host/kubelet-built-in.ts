/** What the kubelet's configuration says of its own graceful shutdown. */
import { parseDurationMs } from "../base/duration.ts";
import { flagValue } from "../base/flag-value.ts";
import { type Fields, fieldsOf, numberOf, objectsOf, textOf } from "../base/untrusted.ts";
import { sum } from "../plan/budget.ts";

const TOTAL = "shutdownGracePeriod";
const CRITICAL = "shutdownGracePeriodCriticalPods";
const BY_PRIORITY = "shutdownGracePeriodByPodPriority";

/** One file of the kubelet's configuration. Later ones are laid over earlier ones. */
export interface Layer {
  readonly file: string;
  readonly values: Fields;
}

/** A key that asks for the feature, with the file that has the last word on it. */
export interface BuiltInKey {
  readonly key: string;
  readonly file: string;
  readonly periodMs: number;
  /** The value that turns it off. */
  readonly off: string;
}

/** "gated": keys ask for the feature while its gate is off, and the kubelet refuses to start on that. */
export type BuiltIn =
  | { readonly kind: "off" }
  | { readonly kind: "on"; readonly keys: readonly BuiltInKey[]; readonly periodMs: number }
  | { readonly kind: "gated"; readonly keys: readonly BuiltInKey[]; readonly gate: string };

/** A null counts too: as in any merge patch, it takes an earlier value away. */
export function lastSetting(layers: readonly Layer[], key: string): { file: string; value: unknown } | undefined {
  const layer = layers.findLast(({ values }) => values[key] !== undefined);
  return layer && { file: layer.file, value: layer.values[key] };
}

export function readBuiltIn(layers: readonly Layer[], argv: readonly string[]): BuiltIn {
  const keys = [TOTAL, CRITICAL, BY_PRIORITY].flatMap((key): BuiltInKey[] => {
    const { file = "", value } = lastSetting(layers, key) ?? {};
    const groups = objectsOf(value).map((group) => numberOf(group["shutdownGracePeriodSeconds"]) ?? 0);
    if (key === BY_PRIORITY) return groups.length > 0 ? [{ key, file, periodMs: sum(groups) * 1000, off: "[]" }] : [];
    const periodMs = parseDurationMs(textOf(value) ?? "0s");
    return periodMs ? [{ key, file, periodMs, off: "0s" }] : [];
  });
  const deciding = keys.findLast(({ key }) => key !== CRITICAL);
  if (!deciding) return { kind: "off" };

  const gates = featureGates(layers, argv);
  const needed = ["GracefulNodeShutdown", "GracefulNodeShutdownBasedOnPodPriority"];
  const gate = needed
    .slice(0, deciding.key === BY_PRIORITY ? 2 : 1)
    .find((name) => (gates[name] ?? gates["AllBeta"]) === false);
  return gate === undefined ? { kind: "on", keys, periodMs: deciding.periodMs } : { kind: "gated", keys, gate };
}

/** Gates are merged one by one, and the flag, which may be repeated, outranks the files. */
function featureGates(layers: readonly Layer[], argv: readonly string[]): Fields {
  let gates: Fields = {};
  for (const { values } of layers) {
    gates = values["featureGates"] === null ? {} : { ...gates, ...fieldsOf(values, "featureGates") };
  }
  const flags = argv.map((_, at) => flagValue(argv.slice(at, at + 2), "feature-gates") ?? "");
  for (const [, name = "", value = ""] of flags.join().matchAll(/(\w+)\s*=\s*(\w+)/g)) {
    gates[name] = /^(1|t|true)$/i.test(value);
  }
  return gates;
}
