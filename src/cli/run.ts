import { ConfigError } from "../config/errors.ts";
import { loadSettings } from "../config/load.ts";
import type { Settings } from "../config/settings.ts";
import { SystemBus } from "../host/bus.ts";
import { claimNode } from "../host/claim.ts";
import { detectHost, type HostFacts } from "../host/detect.ts";
import { keepHeartbeat, statusNotifier } from "../host/notify.ts";
import { Systemd } from "../host/systemd.ts";
import { serveEndpoints } from "../report/endpoints.ts";
import { Metrics } from "../report/metrics.ts";
import { systemClock } from "../shutdown/clock.ts";
import { describeError, warnOf } from "../shutdown/errors.ts";
import type { Log } from "../shutdown/ports.ts";
import { scopeOf } from "../shutdown/scope.ts";
import { type AgentStatus, describeStatus } from "../shutdown/status.ts";
import { CLAIM_FILE } from "../state/paths.ts";
import { assembleWorld } from "./assemble.ts";
import { createLog } from "./log.ts";
import type { CommonOptions } from "./options.ts";
import { requireRoot } from "./root.ts";
import { serve } from "./serve.ts";
import { VERSION } from "./version.ts";

const DETECT_INTERVAL_MS = 2000;

export async function run(options: CommonOptions): Promise<never> {
  const { settings, file } = loadSettings(options);
  requireRoot("run", "start it with: sudo systemctl start kubelet-shutdown-agent");
  const log = createLog(options.output, process.stdout);
  refuseIfSecond(log);
  const stop = scopeOf();
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => stop.abort());
  // Set only when systemd runs this in place of an agent that died while the system was stopping. No signal follows.
  if (process.env["SERVICE_RESULT"]) stop.abort();
  void keepHeartbeat(systemClock, log, stop.signal);
  // The D-Bus library lets some of its failures escape this way. None is worth the pods' shutdown.
  process.on("unhandledRejection", (error) => log.error({ error: describeError(error) }, "Unexpected failure"));

  const notify = statusNotifier(log);
  const metrics = new Metrics();
  let status: AgentStatus = { kind: "unarmed", problem: "starting" };
  const setStatus = (next: AgentStatus): void => {
    const sentence = describeStatus(next);
    const changed = sentence !== describeStatus(status);
    status = next;
    metrics.statusChanged(next);
    if (!changed) return;
    if (next.kind === "unarmed") log.warn({}, sentence);
    if (next.kind === "armed") log.info({}, sentence);
    notify(sentence);
  };
  if (settings.listen) {
    serveEndpoints(settings.listen, () => status, metrics).catch(
      warnOf(log, "Running without health and metrics endpoints; set listen to a free address"),
    );
  }

  const bus = new SystemBus(systemClock);
  const host = await waitForHost(new Systemd(bus), settings, setStatus, stop.signal);
  if (host) {
    log.info({ version: VERSION, config: file ?? "defaults", ...host }, "Starting");
    if (host.builtInShutdown && !settings.observeOnly) warnOfBuiltIn(log);
    const world = await assembleWorld(settings, host, bus, log, metrics);
    await serve({ world, host, bus, metrics, setStatus, stop: stop.signal });
  }
  log.info({}, "Exiting");
  process.exit(0);
}

/** Being unable to tell is no reason to leave the node unprotected. */
function refuseIfSecond(log: Log): void {
  try {
    if (claimNode(CLAIM_FILE)) return;
  } catch (error) {
    return warnOf(log, "Cannot make sure that no other agent runs on this node")(error);
  }
  throw new Error(
    `another agent, or its restore command, is running on this node and holds ${CLAIM_FILE}; ` +
      "stop that one first (systemctl status kubelet-shutdown-agent)",
  );
}

function warnOfBuiltIn(log: Log): void {
  log.warn(
    {},
    "The kubelet's built-in graceful shutdown is on as well. It begins before the agent can stop the kubelet, so a " +
      "preStop hook may run twice and a pod may stop out of order. In the kubelet's configuration, remove " +
      "shutdownGracePeriod, shutdownGracePeriodCriticalPods and shutdownGracePeriodByPodPriority, then restart it",
  );
}

/** The unit reports ready while it waits, because the kubelet has to start for a node to join. */
async function waitForHost(
  systemd: Systemd,
  settings: Settings,
  setStatus: (status: AgentStatus) => void,
  stop: AbortSignal,
): Promise<HostFacts | undefined> {
  do {
    try {
      return await detectHost(systemd, settings);
    } catch (error) {
      if (error instanceof ConfigError) throw error;
      setStatus({ kind: "unarmed", problem: describeError(error) });
      await systemClock.sleep(DETECT_INTERVAL_MS, stop);
    }
  } while (!stop.aborted);
  return undefined;
}
