import { describeError } from "../base/errors.ts";
import type { Overrides } from "../config/load.ts";
import { jsonLines } from "../text/json.ts";
import { printLines } from "./terminal.ts";

export interface CommonOptions extends Overrides {
  readonly output: "text" | "json";
}

export type ReportFormat = CommonOptions["output"] | "html" | "markdown";

export function printJson(value: object): void {
  printLines(jsonLines(value));
}

/** For `catch`. With `-o json` a failure is a JSON answer too, with `fields` and the error, before it is thrown on. */
export function failAsJson({ output }: CommonOptions, fields: object = {}): (error: unknown) => never {
  return (error) => {
    if (output === "json") printJson({ ...fields, error: describeError(error) });
    throw error;
  };
}
