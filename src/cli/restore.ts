import { API_START_MS, RESTORE_PATIENCE_MS, restoreAlone, type Restored } from "../agent/restore.ts";
import { returnHooksMs } from "../agent/steps/hooks.ts";
import { systemClock as clock } from "../base/clock.ts";
import { Refusal } from "../base/errors.ts";
import { CLAIM_FILE, CONTROL_SOCKET } from "../base/paths.ts";
import { retry } from "../base/retry.ts";
import { toSettings } from "../config/settings.ts";
import { portsByAnySettings } from "../daemon/any-settings.ts";
import { settingsInForce } from "../daemon/live-settings.ts";
import { sendCommand } from "../host/control.ts";
import { claimNode } from "../host/node-claim.ts";
import { budgetMs } from "../plan/budget.ts";
import { createLog } from "./log.ts";
import { type CommonOptions, failAsData, printData } from "./options.ts";
import { requireRoot } from "./root.ts";
import { exitWith } from "./terminal.ts";

/** How often an agent that is starting, or dies under the request, is asked again. */
const ASK_TRIES = 40;
const ASK_INTERVAL_MS = 250;

class NoAnswer extends Error {}

export async function restore(options: CommonOptions): Promise<never> {
  requireRoot("restore");
  const { shutdownPending } = await restoreNode(options).catch(failAsData(options, { restored: false }));

  if (options.output !== "text") {
    printData(options.output, { restored: true, shutdownPending });
  } else {
    process.stdout.write(
      "The node is back in service: the kubelet is started, and the agent's cordon and taints are gone.\n",
    );
    if (shutdownPending)
      process.stdout.write("But logind still has a shutdown under way, so the host may still go down.\n");
  }
  return exitWith(0);
}

/** The work is left to a running agent: two processes must never act on the node at once. */
async function restoreNode(options: CommonOptions): Promise<Restored> {
  const settings = settingsInForce().lastGood(options) ?? toSettings({});
  // Pods that are already stopping get to finish first.
  const returnMs = RESTORE_PATIENCE_MS + (settings.host.distribution ? API_START_MS : 0) + returnHooksMs(settings);
  const patience = AbortSignal.timeout(budgetMs(settings) + RESTORE_PATIENCE_MS + returnMs);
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
  return (answer as Restored | undefined) ?? restoreWithoutAgent(options);
}

async function restoreWithoutAgent(options: CommonOptions): Promise<Restored> {
  return restoreAlone(await portsByAnySettings(options, createLog(options.output, process.stderr)));
}
