import { systemClock } from "../base/clock.ts";
import { CLAIM_FILE } from "../base/paths.ts";
import { portsByAnySettings } from "../daemon/any-settings.ts";
import { footingOf } from "../daemon/footing.ts";
import { leave } from "../daemon/leave.ts";
import { settingsInForce } from "../daemon/live-settings.ts";
import { SystemBus } from "../host/bus.ts";
import { claimNode } from "../host/node-claim.ts";
import { Systemd } from "../host/systemd.ts";
import { createLog } from "./log.ts";
import { type CommonOptions, failAsData, printData } from "./options.ts";
import { requireRoot } from "./root.ts";
import { exitWith, printLines } from "./terminal.ts";

export async function cleanup(options: CommonOptions): Promise<never> {
  requireRoot("cleanup");
  await cleanNode(options).catch(failAsData(options, { cleaned: false }));
  if (options.output !== "text") printData(options.output, { cleaned: true });
  else
    printLines(["The agent's shutdown lock, timer, logind setting, cordon and taints are gone. Its reports are kept."]);
  return exitWith(0);
}

async function cleanNode(options: CommonOptions): Promise<void> {
  if (!claimNode(CLAIM_FILE))
    throw new Error("an agent runs on this node; stop it first (systemctl stop kubelet-shutdown-agent)");
  const log = createLog(options.output, process.stderr);
  // Unless a file is named, the agent's own settings come first, as its unit may have given it another.
  const ports = await portsByAnySettings(options, log, options.config ? undefined : settingsInForce().last(options));
  await leave(ports, footingOf(new Systemd(new SystemBus(systemClock)), log));
}
