import { describeError } from "../base/errors.ts";
import type { Overrides } from "../config/load.ts";
import { jsonLines } from "../text/json.ts";
import { yamlLines } from "../text/yaml.ts";
import { printLines } from "./terminal.ts";

type DataFormat = "json" | "yaml";

export interface CommonOptions extends Overrides {
  readonly output: "text" | DataFormat;
}

export type ReportFormat = CommonOptions["output"] | "html" | "markdown";

export function printData(format: DataFormat, value: object): void {
  printLines(format === "json" ? jsonLines(value) : yamlLines(value));
}

/** For `catch`. With `-o json` or `yaml` a failure is such an answer too, with `fields` and the error, and is thrown on. */
export function failAsData({ output }: CommonOptions, fields: object = {}): (error: unknown) => never {
  return (error) => {
    if (output !== "text") printData(output, { ...fields, error: describeError(error) });
    throw error;
  };
}
