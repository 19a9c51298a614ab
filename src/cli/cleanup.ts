import { leaveNode } from "../agent/cleanup.ts";
import { systemClock as clock } from "../base/clock.ts";
import { warnOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { CLAIM_FILE, SETTINGS_FILE } from "../base/paths.ts";
import { ConfigError } from "../config/errors.ts";
import { SettingsInForce } from "../config/in-force.ts";
import { loadSettings } from "../config/load.ts";
import { type Settings, toSettings } from "../config/settings.ts";
import { assemblePorts, type HostPorts } from "../daemon/assemble.ts";
import { Metrics } from "../daemon/metrics.ts";
import { withdrawStatus } from "../fleet/publisher.ts";
import { SystemBus } from "../host/bus.ts";
import { detectHost } from "../host/detect.ts";
import { claimNode } from "../host/node-claim.ts";
import { Systemd } from "../host/systemd.ts";
import { createLog } from "./log.ts";
import { type CommonOptions, failAsJson, printJson } from "./options.ts";
import { requireRoot } from "./root.ts";
import { exitWith, printLines } from "./terminal.ts";

export async function cleanup(options: CommonOptions): Promise<never> {
  requireRoot("cleanup", "run it with sudo, on the node itself");
  await cleanNode(options).catch(failAsJson(options, { cleaned: false }));
  if (options.output === "json") printJson({ cleaned: true });
  else printLines(["The agent's lock, timer, drop-in and marks are gone. Its reports are kept."]);
  return exitWith(0);
}

async function cleanNode(options: CommonOptions): Promise<void> {
  if (!claimNode(CLAIM_FILE))
    throw new Error("an agent runs on this node; stop it first (systemctl stop kubelet-shutdown-agent)");
  const log = createLog(options.output, process.stderr);
  const bus = new SystemBus(clock);
  const settings = settingsForLeaving(options, log);
  const host = await detectHost(new Systemd(bus), settings, clock);
  await leave(await assemblePorts(settings, host, bus, log, new Metrics()));
}

export function leave(ports: HostPorts): Promise<void> {
  const { api, logind, site } = ports;
  return leaveNode(ports, {
    isHostGoingDown: async () => (await logind.isSystemStopping()) || logind.isPreparing(),
    restoreLimit: () => logind.restoreLimit(),
    withdrawStatus: (signal) => withdrawStatus(api, site.nodeName, signal),
  });
}

/**
 * Unless a file is named, the agent's own come first, as its unit may have given it another. A broken file must not
 * keep a node cordoned after the agent is gone; in doubt, no pod is deleted.
 */
function settingsForLeaving(options: CommonOptions, log: Log): Settings {
  const last = new SettingsInForce(SETTINGS_FILE).last(options);
  try {
    return last && !options.config ? last : loadSettings(options).settings;
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    warnOf(log, "Going on without the configuration file")(error);
    return last ?? toSettings({ keepTerminatedPods: true, kubeconfig: options.kubeconfig || undefined });
  }
}
