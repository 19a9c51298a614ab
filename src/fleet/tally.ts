/** The nodes, taken together. */
import { groupBy } from "../plan/group.ts";
import { printable } from "../text/printable.ts";
import { counted, someOf } from "../text/words.ts";
import type { NodeView } from "./judge.ts";

export interface Counts {
  readonly nodes: number;
  readonly up: number;
  readonly armed: number;
  readonly inService: number;
  readonly withProblems: number;
}

export function countNodes(nodes: readonly NodeView[]): Counts {
  const count = (holds: (node: NodeView) => boolean): number => nodes.filter(holds).length;
  return {
    nodes: nodes.length,
    up: count(({ up }) => up),
    armed: count(({ agent }) => agent === "armed"),
    inService: count(({ inService }) => inService),
    withProblems: count(({ problems }) => problems.length > 0),
  };
}

/** An empty cluster is more likely the wrong one, or one whose data is lost, than one where all is well. */
export function areAllInService(nodes: readonly NodeView[]): boolean {
  return nodes.length > 0 && nodes.every(({ inService }) => inService);
}

/** The nodes that have a `detail`, as one printable "names: detail" for each that there is. */
export function groupedBy(nodes: readonly NodeView[], detail: (node: NodeView) => string | null | undefined): string[] {
  return [...groupBy(nodes, detail)].flatMap(([text, alike]) =>
    text ? printable(`${someOf(alike.map(({ name }) => name))}: ${text}`) : [],
  );
}

export function describeAbsences(nodes: readonly NodeView[]): string[] {
  return groupedBy(nodes, ({ whyNotInService }) => whyNotInService);
}

export function describeCounts(context: string, nodes: readonly NodeView[]): string {
  const { up, armed, inService, withProblems } = countNodes(nodes);
  const faults = [
    inService < nodes.length && `${nodes.length - inService} not in service.`,
    withProblems > 0 && `Problems on ${counted(withProblems, "node")}.`,
  ];
  const verdict = faults.filter(Boolean).join(" ") || "No problems.";
  const states = `${up} up, ${armed} armed, ${inService} in service`;
  return `${counted(nodes.length, "node")} in ${printable(context)}: ${states}. ${verdict}`;
}
