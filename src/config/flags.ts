/** The flags that more than the command line must understand: doctor reads them in a UPS daemon's configuration. */
import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import { parseDurationMs } from "../base/duration.ts";
import { ConfigError } from "./errors.ts";
import { DEFAULT_CONFIG_FILE } from "./load.ts";

export interface PoweroffFlags {
  readonly cluster?: boolean;
  /** In milliseconds. */
  readonly within?: number;
  readonly reboot?: boolean;
  readonly reason?: string;
  readonly dryRun?: boolean;
}

/** They are declared on the program, so they may stand before or after the command's name. */
export function addCommonOptions(program: Command): void {
  const kubeconfig = "API credentials (default: the kubelet's; for nodes, report and plan --cluster, kubectl's)";
  const nodeName = "this node's name (default: the kubelet's); from a workstation, the node to look at";
  const output = new Option("-o, --output <format>", "text, json or yaml; for report also html or markdown")
    .env("KSA_OUTPUT")
    .argParser((format) => (format === "" ? "text" : format))
    .default("text");
  program
    .addOption(new Option("--config <file>", `configuration file (default: ${DEFAULT_CONFIG_FILE})`).env("KSA_CONFIG"))
    .addOption(new Option("--kubeconfig <file>", kubeconfig).env("KSA_KUBECONFIG"))
    .addOption(new Option("--node-name <name>", nodeName).env("KSA_NODE_NAME"))
    .addOption(output)
    .hook("preAction", (_, command) => checkFormat(program, command));
}

export function formatsOf(command: string): string[] {
  return ["text", "json", "yaml", ...(command === "report" ? ["html", "markdown"] : [])];
}

function checkFormat(program: Command, command: Command): void {
  const name = command.parent === program ? command.name() : `${command.parent?.name()} ${command.name()}`;
  const format = program.opts<{ output: string }>().output;
  if (formatsOf(name).includes(format)) return;
  const isFromEnv = program.getOptionValueSource("output") === "env";
  // A variable that was set for another command must not keep a host up.
  if (name === "poweroff" && isFromEnv) return void program.setOptionValue("output", "text");
  const problem = `${name} has no output format ${JSON.stringify(format)}; write one of: ${formatsOf(name).join(", ")}`;
  throw new ConfigError(`${isFromEnv ? "KSA_OUTPUT" : "--output"}: ${problem}`);
}

/** In milliseconds. */
export function durationOption(text: string): number {
  const ms = parseDurationMs(text.trim());
  if (ms !== undefined && ms >= 0 && Number.isFinite(ms)) return ms;
  throw new InvalidArgumentError(
    /^\d+$/.test(text) ? `Write a unit, as in ${text}s.` : "Write a duration such as 90s or 2m.",
  );
}

/** Adds the command with its flags and their checks, but no action. */
export function declarePoweroff(program: Command): Command {
  return program
    .command("poweroff")
    .option("--cluster", "every node is going down: wait for the others, and restart the pods in place")
    .option(
      "--within <duration>",
      "the time that the pods have in all, such as how long the battery lasts",
      durationOption,
    )
    .option("--reboot", "boot again instead of staying off")
    .option("--reason <text>", "why; it goes into the report")
    .option("--dry-run", "say what would happen, and change nothing")
    .hook("preAction", (command) => refuseSlips(command));
}

/** Each of these would power off a host that was meant to stay up. */
function refuseSlips(command: Command): void {
  const isGiven = (key: string): boolean => command.getOptionValueSourceWithGlobals(key) === "cli";
  if (isGiven("nodeName"))
    throw new ConfigError("poweroff acts only on the host that it runs on; run it on that node, without --node-name");
  const values = command.optsWithGlobals<Record<string, string>>();
  const swallower = ["reason", "config", "kubeconfig"].find((key) => isGiven(key) && values[key]?.startsWith("-"));
  if (swallower !== undefined)
    throw new ConfigError(
      `--${swallower} needs a value, but the next word looks like a flag; add a value that does not start with -`,
    );
}

/**
 * What the program would make of these arguments, which follow its name. Undefined if it would refuse them or do
 * something else than `poweroff`. Nothing is run or printed.
 */
export function readPoweroffFlags(args: readonly string[]): PoweroffFlags | undefined {
  const silent = (): void => undefined;
  const program = new Command().exitOverride().configureOutput({ writeOut: silent, writeErr: silent }).version("");
  addCommonOptions(program);
  let flags: PoweroffFlags | undefined;
  declarePoweroff(program).action((given: PoweroffFlags) => void (flags = given));
  try {
    program.parse(args, { from: "user" });
  } catch (error) {
    if (!(error instanceof CommanderError || error instanceof ConfigError)) throw error;
  }
  return flags;
}
