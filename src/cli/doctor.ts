import { systemClock as clock } from "../base/clock.ts";
import { Refusal } from "../base/errors.ts";
import { CONTROL_SOCKET, STATE_DIR } from "../base/paths.ts";
import { USER_AGENT } from "../base/version.ts";
import { ConfigError } from "../config/errors.ts";
import { loadSettings } from "../config/load.ts";
import type { Settings } from "../config/settings.ts";
import { settingsInForce } from "../daemon/live-settings.ts";
import { examine } from "../doctor/examine.ts";
import { hostProbes } from "../doctor/host-probes.ts";
import type { AgentTroubles, NodeProbes, Probes } from "../doctor/probes.ts";
import { diagnose, renderDiagnosis } from "../doctor/render.ts";
import { SystemBus } from "../host/bus.ts";
import { AGENT_PATIENCE_MS, askWhatIsUnderWay, sendCommand } from "../host/control.ts";
import { detectHost } from "../host/detect.ts";
import { Systemd } from "../host/systemd.ts";
import { ApiClient } from "../kube/client.ts";
import { KubeClusterApi } from "../kube/cluster-api.ts";
import { KubePodApi } from "../kube/pod-api.ts";
import { CriRuntime } from "../runtime/runtime.ts";
import { FileStore } from "../state/store.ts";
import { type CommonOptions, printData } from "./options.ts";
import { requireRoot } from "./root.ts";
import { exitWith, printLines, terminalStyle } from "./terminal.ts";

const runningAgent: Probes["agent"] = {
  answers: () =>
    sendCommand(CONTROL_SOCKET, "under-way", AbortSignal.timeout(AGENT_PATIENCE_MS)).then(
      () => true,
      (error: unknown) => error instanceof Refusal,
    ),
  isAtWork: async () => (await askWhatIsUnderWay(CONTROL_SOCKET)) !== undefined,
  troubles: () =>
    sendCommand(CONTROL_SOCKET, "troubles", AbortSignal.timeout(AGENT_PATIENCE_MS)).then(
      (answer) => answer as AgentTroubles,
      () => undefined,
    ),
};

export async function doctor(options: CommonOptions & { readonly strict?: boolean }): Promise<never> {
  const { settings, fault } = settingsToCheck(options);
  requireRoot("doctor");
  // The D-Bus library lets some failures escape this way. The check that made the call reports them.
  process.on("unhandledRejection", () => undefined);

  const bus = new SystemBus(clock);
  const probes = {
    ...hostProbes(settings, bus, clock),
    configFault: fault?.message,
    agent: runningAgent,
    node: () => reachNode(settings, bus),
  };
  const diagnosis = diagnose(await examine(probes), options.strict === true);
  if (options.output !== "text") printData(options.output, diagnosis);
  else printLines(renderDiagnosis(diagnosis, terminalStyle()));
  if (fault) throw fault;
  return exitWith(diagnosis.ok ? 0 : 1);
}

/** A wrong file is one finding among the others, where an agent has left good settings to check the node by. */
function settingsToCheck(options: CommonOptions): { settings: Settings; fault?: ConfigError } {
  try {
    return loadSettings(options);
  } catch (fault) {
    const settings = fault instanceof ConfigError && settingsInForce().lastGood(options);
    if (!settings) throw fault;
    return { settings, fault };
  }
}

async function reachNode(settings: Settings, bus: SystemBus): Promise<NodeProbes> {
  const facts = await detectHost(new Systemd(bus), settings, clock);
  const api = new ApiClient(facts.kubeconfig, USER_AGENT, clock);
  return {
    facts,
    api,
    runtime: new CriRuntime(facts.runtimeEndpoint, clock),
    currentPods: (signal) => new KubePodApi(api, facts.nodeName, clock).list(signal),
    savedPods: () => new FileStore(STATE_DIR).readPods(facts.nodeName),
    webhooks: (signal) => new KubeClusterApi(api, facts.nodeName, clock).webhooks(signal),
  };
}
