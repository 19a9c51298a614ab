/** Readers for objects that are not trusted to be whole: whatever is absent, null or of the wrong type reads as empty. */

export type Fields = Record<string, unknown>;

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The object at `path` below `value`. */
export function fieldsOf(value: unknown, ...path: readonly string[]): Fields {
  const found = path.reduce((parent, key) => (isFields(parent) ? parent[key] : undefined), value);
  return isFields(found) ? found : {};
}

export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value.filter((item) => item !== null && item !== undefined) : [];
}

export function objectsOf(value: unknown): Fields[] {
  return listOf(value).filter(isFields);
}

export function textOf(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

export function numberOf(value: unknown): number | undefined {
  return typeof value === "number" && Number.isFinite(value) ? value : undefined;
}

export function stringsOf(value: unknown): Record<string, string> {
  return Object.fromEntries(
    Object.entries(fieldsOf(value)).filter((entry): entry is [string, string] => typeof entry[1] === "string"),
  );
}
