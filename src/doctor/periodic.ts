/** The checks, as the running agent repeats them. */
import { childAbort } from "../base/abort.ts";
import type { Clock } from "../base/clock.ts";
import { warnOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { SystemBus } from "../host/bus.ts";
import type { HostFacts } from "../host/detect.ts";
import type { Api } from "../kube/client.ts";
import type { Finding } from "../model/finding.ts";
import type { Ports } from "../model/ports.ts";
import { sum } from "../plan/budget.ts";
import type { Pod } from "../plan/pod.ts";
import { podsByJob } from "../shutdown/jobs-at-risk.ts";
import { printable } from "../text/printable.ts";
import { USUAL_DISTRIBUTION_REQUESTS } from "./checks/distribution.ts";
import { MOST_PERMISSION_REQUESTS } from "./checks/permissions.ts";
import { READER_ROLE_REQUESTS } from "./checks/reader-role.ts";
import { losesOwnWayToApi } from "./distribution-remedies.ts";
import type { Check } from "./evidence.ts";
import { CHECKS, examine, isUnfinished } from "./examine.ts";
import { hostProbes } from "./host-probes.ts";
import type { AgentTroubles, NodeProbes, Probes } from "./probes.ts";
import { RationedApi } from "./rationed-api.ts";

const SETTLE_MS = 5000;
const IDLE_POLL_MS = 1000;
const INTERVAL_MS = 15 * 60_000;
const FAILING_INTERVAL_MS = 100_000;

export interface Schedule {
  /** No shutdown or drill is under way, and the return has had its time. */
  readonly isIdle: () => boolean;
  /** Gets a finding for every check, each time. */
  readonly onFindings: (findings: Finding[]) => void;
  readonly stop: AbortSignal;
}

export interface RunningAgent extends Schedule {
  readonly ports: Pick<Ports, "settings" | "clock" | "log" | "runtime" | "pods" | "webhooks">;
  readonly host: HostFacts;
  readonly bus: SystemBus;
  readonly api: Api;
  readonly troubles: () => AgentTroubles;
}

/** Returns after `stop`, and never rejects. It lists no pods, and averages under one API request a minute. */
export function keepChecking({ ports, host, bus, api, troubles, ...schedule }: RunningAgent): Promise<void> {
  const { settings, clock, log, runtime } = ports;
  const pods = (): Promise<Pod[]> => Promise.resolve(ports.pods.all());
  const agent = {
    answers: () => Promise.resolve(true),
    isAtWork: () => Promise.resolve(!schedule.isIdle()),
    troubles: () => Promise.resolve(troubles()),
  };
  const node = {
    facts: host,
    api,
    runtime,
    currentPods: pods,
    savedPods: pods,
    webhooks: () => Promise.resolve(ports.webhooks.all()),
  };
  return repeatChecks({ ...hostProbes(settings, bus, clock), agent }, node, log, schedule);
}

export async function repeatChecks(
  onHost: Omit<Probes, "node">,
  node: NodeProbes,
  log: Log,
  schedule: Schedule,
): Promise<void> {
  const { clock } = onHost;
  const api = new RationedApi(node.api, clock);
  const probes = { ...onHost, node: () => Promise.resolve({ ...node, api }) };
  let last: Finding[] = [];

  /** Returns how long to wait. */
  const checkOnce = async (): Promise<number> => {
    if (!(await staysIdle(clock, SETTLE_MS, schedule))) return IDLE_POLL_MS;
    const checks = await affordableChecks(api, node, last);

    const over = childAbort(schedule.stop);
    const watching = staysIdle(clock, Infinity, { ...schedule, stop: over.signal }).finally(() => over.abort());
    const [findings] = await Promise.all([
      examine(probes, checks, over.signal).then((all) => {
        const undisturbed = !over.signal.aborted;
        over.abort();
        return undisturbed ? all : undefined;
      }),
      watching,
    ]);
    if (!findings || !schedule.isIdle()) return FAILING_INTERVAL_MS;

    logChanges(log, last, findings);
    last = findings;
    schedule.onFindings(findings);
    return hasFailure(findings) ? FAILING_INTERVAL_MS : INTERVAL_MS;
  };

  while (!schedule.stop.aborted) {
    const pauseMs = await checkOnce().catch(
      warnOf(log, "The agent could not run doctor's checks, and tries again later"),
    );
    // With jitter, so that a cluster's agents do not ask in step.
    await clock.sleep((pauseMs ?? INTERVAL_MS) * (1 + Math.random() / 10), schedule.stop);
  }
}

function hasFailure(findings: readonly Finding[]): boolean {
  return findings.some(({ result }) => result === "fail");
}

/** The last finding of a check that takes many requests stands until they can be afforded. */
async function affordableChecks(
  api: RationedApi,
  node: NodeProbes,
  last: readonly Finding[],
): Promise<Record<string, Check>> {
  const costs = {
    permissions: MOST_PERMISSION_REQUESTS,
    "reader-role": READER_ROLE_REQUESTS,
    // These two share one page of Leases.
    budgets: 0.5,
    "ups-order": 0.5,
    "bare-pods": podsByJob(await node.savedPods()).length,
    // These two share the survey.
    ...(losesOwnWayToApi(node.facts.installation) && {
      distribution: USUAL_DISTRIBUTION_REQUESTS - 0.5,
      "api-route": 0.5,
    }),
  };
  const costly = Object.entries(costs).filter(([, requests]) => requests > 0);
  const kept = last.filter(({ id }) => costly.some(([costlyId]) => costlyId === id));
  const health = hasFailure(last) || kept.some(isUnfinished) ? "failing" : "healthy";
  if (api.affords(sum(costly.map(([, requests]) => requests)), health)) return CHECKS;
  return { ...CHECKS, ...Object.fromEntries(kept.map((finding) => [finding.id, () => Promise.resolve(finding)])) };
}

async function staysIdle(clock: Clock, ms: number, { isIdle, stop }: Schedule): Promise<boolean> {
  const endMs = clock.nowMs() + ms;
  while (!stop.aborted && isIdle()) {
    if (clock.nowMs() >= endMs) return true;
    await clock.sleep(IDLE_POLL_MS, stop);
  }
  return false;
}

/** A skip is no news: the check that it waits for has a line of its own. */
function logChanges(log: Log, before: readonly Finding[], findings: readonly Finding[]): void {
  for (const { id, result, message } of findings) {
    const was = before.find((finding) => finding.id === id)?.result;
    if (result === was || result === "skip") continue;
    const fields = { check: id, result };
    if (result !== "pass") log.warn(fields, `${printable(message)} For the fix, run kubelet-shutdown-agent doctor`);
    else if (was === "warn" || was === "fail") log.info(fields, "A check passes again");
  }
}
