import { type Fields, fieldsOf, objectsOf } from "../base/untrusted.ts";

export interface Condition {
  readonly type: string;
  readonly status: "True" | "False";
  readonly reason?: string;
  readonly message?: string;
}

/** The API keeps whole seconds. */
export function apiTime(time: Date | string): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, "Z");
}

export function conditionOf(object: unknown, type: string): Fields | undefined {
  return objectsOf(fieldsOf(object, "status")["conditions"]).find((condition) => condition["type"] === type);
}

/** One entry for a strategic merge patch, which merges by type and so leaves the other conditions alone. */
export function setCondition(object: unknown, wanted: Condition, now: Date): Fields {
  const unchanged = conditionOf(object, wanted.type)?.["status"] === wanted.status;
  return { reason: "", message: "", ...wanted, ...(!unchanged && { lastTransitionTime: apiTime(now) }) };
}

export function deleteCondition(type: string): Fields {
  return { type, $patch: "delete" };
}
