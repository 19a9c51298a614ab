import { Refusal } from "../base/errors.ts";
import { CONTROL_SOCKET } from "../base/paths.ts";
import { ConfigError } from "../config/errors.ts";
import type { Change } from "../config/in-force.ts";
import { sendCommand } from "../host/control.ts";
import { type CommonOptions, failAsData, printData } from "./options.ts";
import { requireRoot } from "./root.ts";
import { exitWith, printLines } from "./terminal.ts";

const PATIENCE_MS = 30_000;

export async function reload(options: CommonOptions): Promise<never> {
  requireRoot("reload");
  const change = await askAgent().catch(failAsData(options, { reloaded: false }));
  if (options.output !== "text") printData(options.output, { reloaded: true, ...change });
  else printLines([describeChange(change)]);
  return exitWith(0);
}

async function askAgent(): Promise<Change> {
  try {
    return (await sendCommand(CONTROL_SOCKET, "reload", AbortSignal.timeout(PATIENCE_MS))) as Change;
  } catch (cause) {
    if (cause instanceof Refusal || cause instanceof ConfigError) throw cause;
    throw new Error("no agent answers; start it, which also reads the configuration", { cause });
  }
}

function describeChange({ changed, restarts }: Change): string {
  if (changed.length === 0) return "The configuration has not changed.";
  return `${restarts ? "The agent restarts, which stops no pod, to apply" : "Applied"}: ${changed.join(", ")}.`;
}
