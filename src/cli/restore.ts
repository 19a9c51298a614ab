import { RESTORE_PATIENCE_MS, restoreAlone, type Restored } from "../agent/restore.ts";
import { systemClock as clock } from "../base/clock.ts";
import { Refusal } from "../base/errors.ts";
import { CLAIM_FILE, CONTROL_SOCKET } from "../base/paths.ts";
import { retry } from "../base/retry.ts";
import { loadSettings } from "../config/load.ts";
import type { Settings } from "../config/settings.ts";
import { assemblePorts } from "../daemon/assemble.ts";
import { Metrics } from "../daemon/metrics.ts";
import { SystemBus } from "../host/bus.ts";
import { sendCommand } from "../host/control.ts";
import { detectHost } from "../host/detect.ts";
import { claimNode } from "../host/node-claim.ts";
import { Systemd } from "../host/systemd.ts";
import { budgetMs } from "../plan/budget.ts";
import { createLog } from "./log.ts";
import { type CommonOptions, failAsJson, printJson } from "./options.ts";
import { requireRoot } from "./root.ts";
import { exitWith } from "./terminal.ts";

/** How often an agent that is starting, or dies under the request, is asked again. */
const ASK_TRIES = 40;
const ASK_INTERVAL_MS = 250;

class NoAnswer extends Error {}

export async function restore(options: CommonOptions): Promise<never> {
  const { settings } = loadSettings(options);
  requireRoot("restore", "run it with sudo, on the node itself");
  const { shutdownPending } = await restoreNode(settings, options).catch(failAsJson(options, { restored: false }));

  if (options.output === "json") {
    printJson({ restored: true, shutdownPending });
  } else {
    process.stdout.write("The node is back in service: the kubelet is started, and the agent's marks are gone.\n");
    if (shutdownPending)
      process.stdout.write("But logind still has a shutdown under way, and only logind can drop it.\n");
  }
  return exitWith(0);
}

/** The work is left to a running agent: two processes must never act on the node at once. */
async function restoreNode(settings: Settings, options: CommonOptions): Promise<Restored> {
  // Pods that are already stopping get to finish first.
  const patience = AbortSignal.timeout(budgetMs(settings) + 2 * RESTORE_PATIENCE_MS);
  /** Undefined once this process has the node. */
  const ask = async (): Promise<unknown> => {
    if (claimNode(CLAIM_FILE)) return undefined;
    return sendCommand(CONTROL_SOCKET, "restore", patience).catch((cause: unknown) => {
      if (cause instanceof Refusal) throw cause;
      throw new NoAnswer("an agent runs but does not answer; stop it, then run restore again", { cause });
    });
  };
  const isFinal = (error: unknown): boolean => !(error instanceof NoAnswer);
  const pauseMs = (): number => ASK_INTERVAL_MS;
  const answer = await retry(clock, { signal: patience, tries: ASK_TRIES, isFinal, pauseMs }, ask);
  return (answer as Restored | undefined) ?? restoreWithoutAgent(settings, options);
}

async function restoreWithoutAgent(settings: Settings, options: CommonOptions): Promise<Restored> {
  const bus = new SystemBus(clock);
  const host = await detectHost(new Systemd(bus), settings, clock);
  const log = createLog(options.output, process.stderr);
  return restoreAlone(await assemblePorts(settings, host, bus, log, new Metrics()));
}
