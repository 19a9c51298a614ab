import { type Command, InvalidArgumentError, Option } from "commander";
import { DEFAULT_CONFIG_FILE, type Overrides } from "../config/load.ts";

export interface CommonOptions extends Overrides {
  readonly output: "text" | "json";
}

function outputFormat(value: string): CommonOptions["output"] {
  if (value === "json") return "json";
  if (value === "text" || value === "yaml" || value === "") return "text";
  throw new InvalidArgumentError("Write text or json.");
}

/** They are declared on the program, so they may stand before or after the command's name. */
export function addCommonOptions(program: Command): void {
  program
    .addOption(new Option("--config <file>", `configuration file (default: ${DEFAULT_CONFIG_FILE})`).env("KSA_CONFIG"))
    .addOption(new Option("--kubeconfig <file>", "API credentials (default: the kubelet's)").env("KSA_KUBECONFIG"))
    .addOption(new Option("--node-name <name>", "this node's name (default: the kubelet's)").env("KSA_NODE_NAME"))
    .addOption(
      new Option("-o, --output <format>", "text or json").env("KSA_OUTPUT").argParser(outputFormat).default("text"),
    );
}

export function printJson(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value, undefined, 2)}\n`);
}
