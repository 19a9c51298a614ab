import { readRetryAfterMs } from "../base/retry-after.ts";
import { fieldsOf, numberOf, textOf } from "../base/untrusted.ts";
import type { ApiError } from "./client.ts";

/** Reads one line of a watch. An ERROR event is thrown, as the ApiError that it stands for. */
export function readWatchEvent(line: string): { readonly type: unknown; readonly object: unknown } {
  const { type, object } = fieldsOf(JSON.parse(line));
  if (type === "ERROR") throw errorOfEvent(object);
  return { type, object };
}

function errorOfEvent(status: unknown): ApiError {
  const { code, message } = fieldsOf(status);
  const statusCode = numberOf(code) ?? 500;
  const error = new Error(textOf(message) ?? "the server sent an error");
  return Object.assign(error, { statusCode, retryAfterMs: readRetryAfterMs(statusCode, {}, status) });
}
