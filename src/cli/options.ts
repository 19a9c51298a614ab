import { type Command, InvalidArgumentError, Option } from "commander";
import { parseDurationMs } from "../base/duration.ts";
import { describeError } from "../base/errors.ts";
import { ConfigError } from "../config/errors.ts";
import { DEFAULT_CONFIG_FILE, type Overrides } from "../config/load.ts";
import { jsonLines } from "../text/json.ts";
import { printLines } from "./terminal.ts";

export interface CommonOptions extends Overrides {
  readonly output: "text" | "json";
}

export type ReportFormat = CommonOptions["output"] | "html" | "markdown";

const FORMAT_ADVICE = "Write text or json; report also takes html and markdown.";

function outputFormat(value: string): ReportFormat {
  if (value === "json" || value === "html" || value === "markdown") return value;
  if (value === "text" || value === "yaml" || value === "") return "text";
  throw new InvalidArgumentError(FORMAT_ADVICE);
}

/** They are declared on the program, so they may stand before or after the command's name. */
export function addCommonOptions(program: Command): void {
  const kubeconfig = "API credentials (default: the kubelet's; for nodes, kubectl's)";
  const output = "text or json; for report also html or markdown";
  program
    .addOption(new Option("--config <file>", `configuration file (default: ${DEFAULT_CONFIG_FILE})`).env("KSA_CONFIG"))
    .addOption(new Option("--kubeconfig <file>", kubeconfig).env("KSA_KUBECONFIG"))
    .addOption(new Option("--node-name <name>", "this node's name (default: the kubelet's)").env("KSA_NODE_NAME"))
    .addOption(new Option("-o, --output <format>", output).env("KSA_OUTPUT").argParser(outputFormat).default("text"))
    .hook("preAction", (_, command) => {
      const format = program.opts<{ output: ReportFormat }>().output;
      if (command.name() === "report" || format === "text" || format === "json") return;
      throw new ConfigError(`${command.name()} has no output format ${format}. ${FORMAT_ADVICE}`);
    });
}

/** In milliseconds. */
export function durationOption(text: string): number {
  const ms = parseDurationMs(text.trim());
  if (ms !== undefined && ms >= 0 && Number.isFinite(ms)) return ms;
  throw new InvalidArgumentError(
    /^\d+$/.test(text) ? `Write a unit, as in ${text}s.` : "Write a duration such as 90s or 2m.",
  );
}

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
