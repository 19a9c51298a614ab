/** The way to the node for a return, which must not depend on the configuration file. */
import { systemClock as clock } from "../base/clock.ts";
import { warnOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { ConfigError } from "../config/errors.ts";
import { loadSettings, type Overrides, withOverrides } from "../config/load.ts";
import { type Settings, toSettings } from "../config/settings.ts";
import { SystemBus } from "../host/bus.ts";
import { detectHost } from "../host/detect.ts";
import { Systemd } from "../host/systemd.ts";
import { assemblePorts, type HostPorts } from "./assemble.ts";
import { settingsInForce } from "./live-settings.ts";
import { Metrics } from "./metrics.ts";

/** Goes by the first that suits this host of: `preferred`, the file, the last good settings, and defaults that delete no pod. */
export async function portsByAnySettings(overrides: Overrides, log: Log, preferred?: Settings): Promise<HostPorts> {
  const bus = new SystemBus(clock);
  const sources = [
    () => preferred,
    () => loadSettings(overrides).settings,
    () => settingsInForce().lastGood(overrides),
    () => withOverrides(toSettings({ keepTerminatedPods: true }), overrides),
  ];
  let fault: unknown;
  for (const source of sources) {
    try {
      const settings = source();
      const host = settings && (await detectHost(new Systemd(bus), settings, clock));
      if (!host) continue;
      if (fault) warnOf(log, "Going on without the configuration file")(fault);
      return await assemblePorts(settings, host, bus, log, new Metrics());
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      fault ??= error;
    }
  }
  throw fault;
}
