import { ConfigError } from "../config/errors.ts";
import { loadSettings } from "../config/load.ts";
import type { Settings } from "../config/settings.ts";
import { SystemBus } from "../host/bus.ts";
import { detectHost, type HostFacts } from "../host/detect.ts";
import { statusNotifier } from "../host/notify.ts";
import { Systemd } from "../host/systemd.ts";
import { serveEndpoints } from "../report/endpoints.ts";
import { Agent } from "../shutdown/agent.ts";
import { systemClock } from "../shutdown/clock.ts";
import { describeError, warnOf } from "../shutdown/errors.ts";
import { scopeOf } from "../shutdown/scope.ts";
import { type AgentStatus, describeStatus } from "../shutdown/status.ts";
import { assembleWorld } from "./assemble.ts";
import { createLog } from "./log.ts";
import type { CommonOptions } from "./options.ts";
import { VERSION } from "./version.ts";

const DETECT_INTERVAL_MS = 2000;

export async function run(options: CommonOptions): Promise<never> {
  const { settings, file } = loadSettings(options);
  if (process.platform !== "linux" || process.getuid?.() !== 0) {
    throw new ConfigError("run needs root on a Linux node; start it with: sudo systemctl start kubelet-shutdown-agent");
  }
  const log = createLog(options.output);
  const stop = scopeOf();
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => stop.abort());
  // The D-Bus library lets some of its failures escape this way. None is worth the pods' shutdown.
  process.on("unhandledRejection", (error) => log.error({ error: describeError(error) }, "Unexpected failure"));

  const notify = statusNotifier(log);
  let status: AgentStatus = { kind: "unarmed", problem: "starting" };
  const setStatus = (next: AgentStatus): void => {
    const sentence = describeStatus(next);
    const changed = sentence !== describeStatus(status);
    status = next;
    if (!changed) return;
    if (next.kind === "unarmed") log.warn({}, sentence);
    if (next.kind === "armed") log.info({}, sentence);
    notify(sentence);
  };
  if (settings.listen) {
    serveEndpoints(settings.listen, () => status).catch(
      warnOf(log, "Running without health and metrics endpoints; set listen to a free address"),
    );
  }

  const bus = new SystemBus(systemClock);
  const host = await waitForHost(new Systemd(bus), settings, setStatus, stop.signal);
  if (host) {
    log.info({ version: VERSION, config: file ?? "defaults", ...host }, "Starting");
    await new Agent(await assembleWorld(settings, host, bus, log), setStatus).run(stop.signal);
  }
  log.info({}, "Exiting");
  process.exit(0);
}

/** The unit reports ready while it waits, because the kubelet has to start for a node to join. */
async function waitForHost(
  systemd: Systemd,
  settings: Settings,
  setStatus: (status: AgentStatus) => void,
  stop: AbortSignal,
): Promise<HostFacts | undefined> {
  while (!stop.aborted) {
    try {
      return await detectHost(systemd, settings);
    } catch (error) {
      if (error instanceof ConfigError) throw error;
      setStatus({ kind: "unarmed", problem: describeError(error) });
      await systemClock.sleep(DETECT_INTERVAL_MS, stop);
    }
  }
  return undefined;
}
