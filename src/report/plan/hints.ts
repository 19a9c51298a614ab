import { stringify } from "yaml";
import type { Hint } from "../../plan/hints.ts";
import { TIER_ANNOTATION } from "../../plan/pod.ts";
import { printable } from "../../text/printable.ts";
import type { Style } from "../../text/style.ts";
import { wrap } from "../../text/words.ts";

/** Paragraphs. The rules come as one block, since a file may have the key only once. */
export function renderHints(hints: readonly Hint[], style: Style): string[][] {
  const prose = (text: string): string[] => wrap(printable(text), style.columns);
  const ruled = hints.filter(({ rule }) => rule);
  const rules = ruled.map(({ rule }) => rule);
  const byRule = [
    ...ruled.flatMap((hint) => prose(suspicion(hint))),
    ...prose("If other pods need such a pod to stop cleanly, add its rule to the configuration:"),
    ...yamlLines({ rules }),
  ];
  const byAnnotation = (hint: Hint): string[] => [
    ...prose(`${suspicion(hint)} If other pods need it to stop cleanly, annotate its template or manifest:`),
    ...yamlLines({ [TIER_ANNOTATION]: hint.tier }),
  ];
  return [ruled.length > 0 ? byRule : [], ...hints.filter(({ rule }) => !rule).map(byAnnotation)];
}

function suspicion({ pods, tier, signs }: Hint): string {
  const subject = pods.length > 1 ? `${pods[0]} (and ${pods.length - 1} like it)` : pods.join();
  const why = [signs.slice(0, -1).join(", "), signs.at(-1)].filter(Boolean).join(" and ");
  return `Hint: ${subject} stops with the workloads, but looks like ${tier}: it ${why}.`;
}

/** Helm reads YAML 1.1, in which a namespace such as `no` needs quotes. */
function yamlLines(value: object): string[] {
  const lines = stringify(value, { compat: "yaml-1.1", lineWidth: 0 }).trimEnd().split("\n");
  return lines.map((line) => `  ${printable(line)}`);
}
