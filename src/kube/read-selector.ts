import { type Fields, listOf, objectsOf, stringsOf, textOf } from "../base/untrusted.ts";
import { OPERATORS, type Requirement, type Selector } from "../plan/selector.ts";

export function readLabelSelector({ matchLabels, matchExpressions }: Fields): Selector {
  return [...readLabels(matchLabels), ...readExpressions(matchExpressions)];
}

export function readLabels(labels: unknown): Selector {
  return Object.entries(stringsOf(labels)).map(([key, value]) => ({ key, operator: "In", values: [value] }));
}

/** Gt and Lt, which only node selectors have, read as matching nothing. */
export function readExpressions(expressions: unknown): Selector {
  return objectsOf(expressions).map(({ key, operator, values }): Requirement => {
    const known = OPERATORS.find((candidate) => candidate === operator);
    return { key: textOf(key) ?? "", operator: known ?? "In", values: known ? listOf(values).map(String) : [] };
  });
}
