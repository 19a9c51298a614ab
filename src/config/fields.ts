import * as z from "zod";
import { parseDurationMs } from "../base/duration.ts";
import { isFields } from "../base/untrusted.ts";
import { TEMPLATE, TEMPLATE_PROBLEM } from "./documents.ts";
import { excerpt, KeyError } from "./errors.ts";
import { suggestKey } from "./keys.ts";

export const MAX_PERIOD_SECONDS = 24 * 3600;
const MAX_LIST_LENGTH = 1000;

type Field<T> = z.ZodType<T>;

/** A value read by a function, which throws a SyntaxError to refuse it. */
export function parsed<T>(read: (value: unknown) => T): Field<T> {
  return verbatim((value) => {
    if (typeof value === "string" && TEMPLATE.test(value)) throw new SyntaxError(TEMPLATE_PROBLEM);
    return read(value);
  });
}

/** Like `parsed`, but `read` also gets text that looks like a template. */
export function verbatim<T>(read: (value: unknown) => T): Field<T> {
  return z.unknown().transform((value, context) => {
    try {
      return read(value);
    } catch (error) {
      if (!(error instanceof SyntaxError || error instanceof KeyError)) throw error;
      context.addIssue({
        code: "custom",
        message: error.message,
        path: error instanceof KeyError ? [...error.path] : [],
      });
      return z.NEVER;
    }
  });
}

/** Throws a KeyError for the first fault. */
export function readField<T>(field: Field<T>, value: unknown): T {
  const result = field.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new KeyError(issue?.path ?? [], issue?.message ?? "is not valid; correct it or remove it");
}

export function shown(value: unknown): string {
  if (value === undefined || value === null) return "an empty value";
  if (typeof value === "object") return Array.isArray(value) ? "a list" : "a map";
  if (typeof value === "string" && value.includes("\n")) return "text of several lines";
  if (typeof value === "string") return `"${excerpt(value)}"`;
  return JSON.stringify(value);
}

export function mismatch(value: unknown, wanted: string): SyntaxError {
  return new SyntaxError(
    value === undefined ? `is missing; write ${wanted}` : `${shown(value)} is not valid here; write ${wanted}`,
  );
}

/** A map with known keys. A key without a value counts as absent. */
export function record<Shape extends z.ZodRawShape>(shape: Shape): Field<z.output<z.ZodObject<Shape>>> {
  const known = Object.keys(shape);
  const schema = z.object(shape);
  return parsed((value) => {
    if (!isFields(value)) throw mismatch(value, `a map with the keys ${known.join(", ")}`);
    const unknownKey = Object.keys(value).find((key) => !known.includes(key));
    if (unknownKey !== undefined) {
      if (TEMPLATE.test(unknownKey)) throw new KeyError([unknownKey], TEMPLATE_PROBLEM);
      const meant = suggestKey(unknownKey, known);
      throw new KeyError(
        [unknownKey],
        meant
          ? `unknown key; write ${meant}`
          : `unknown key; check its indentation, or write one of ${known.join(", ")}`,
      );
    }
    return readField(schema, Object.fromEntries(known.map((key) => [key, value[key] ?? undefined])));
  });
}

type ListCheck<T> = (items: readonly T[]) => { index: number; problem: string } | undefined;

export function firstRepeat<T>(identify: (item: T) => unknown, problem: string): ListCheck<T> {
  return (items) => {
    const index = items.map(identify).findIndex((id, at, ids) => ids.indexOf(id) < at);
    return index < 0 ? undefined : { index, problem };
  };
}

/** A list whose null entries count as absent. `check` sees the rest, and names a culprit by its index among them. */
export function list<T>(item: Field<T>, check: ListCheck<T> = () => undefined): Field<T[]> {
  const schema = z.array(item.nullable());
  return parsed((value) => {
    if (!Array.isArray(value)) throw mismatch(value, "a list, with '- ' before each entry");
    if (value.length > MAX_LIST_LENGTH) throw new SyntaxError(`write at most ${MAX_LIST_LENGTH} entries`);
    const entries = [...readField(schema, value).entries()].filter((entry): entry is [number, T] => entry[1] !== null);
    const items = entries.map(([, entry]) => entry);
    const fault = check(items);
    if (fault) throw new KeyError([entries[fault.index]?.[0] ?? 0], fault.problem);
    return items;
  });
}

export function text(wanted: string, isValid: (text: string) => boolean): Field<string> {
  return parsed((value) => {
    const written = typeof value === "number" ? String(value) : value;
    if (typeof written !== "string" || !isValid(written.trim())) throw mismatch(value, wanted);
    return written.trim();
  });
}

export function choice<const Option extends string>(options: readonly Option[]): Field<Option> {
  return parsed((value) => {
    const option = options.find((candidate) => candidate === value);
    if (option !== undefined) return option;
    const meant = typeof value === "string" ? suggestKey(value, options) : undefined;
    throw mismatch(value, meant ?? `one of ${options.join(", ")}`);
  });
}

export function integer(min: number, max: number): Field<number> {
  return parsed((value) => {
    const number = typeof value === "string" && /^[+-]?\d+$/.test(value.trim()) ? Number(value) : value;
    if (typeof number === "number" && Number.isInteger(number) && number >= min && number <= max) return number;
    throw mismatch(value, `a whole number from ${min} to ${max}`);
  });
}

/** Kubernetes reads YAML 1.1, so people also write yes, no, on and off. */
export const flag: Field<boolean> = parsed((value) => {
  const word = typeof value === "string" || typeof value === "boolean" ? String(value).trim() : "";
  if (/^(true|yes|on)$/i.test(word)) return true;
  if (/^(false|no|off)$/i.test(word)) return false;
  throw mismatch(value, "true or false");
});

export const durationMs = parsed((value) => readDurationMs(value, true));
export const positiveDurationMs = parsed((value) => readDurationMs(value, false));

function readDurationMs(value: unknown, mayBeZero: boolean): number {
  const written = typeof value === "string" || typeof value === "number" ? String(value).trim() : "";
  const ms = parseDurationMs(written);
  if (ms === undefined && /^\d{1,12}(\.\d{1,9})?$/.test(written)) {
    throw new SyntaxError(`${written} has no unit; write ${written}s`);
  }
  if (ms === undefined) throw mismatch(value, "a duration such as 45s, 3m or 1m30s");
  if ((ms === 0 && mayBeZero) || (ms >= 1000 && ms <= MAX_PERIOD_SECONDS * 1000)) return ms;
  throw mismatch(value, `${mayBeZero ? "0s, or " : ""}a duration from 1s to 24h`);
}
