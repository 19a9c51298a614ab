import type { WaitEnding } from "../model/report.ts";
import { isBefore, isStanding, type NodeStep, type StoppingStep } from "../plan/node-steps.ts";
import { someOf } from "../text/words.ts";
import { oneSecond } from "./bounds.ts";
import { isCalledOff } from "./conditions.ts";
import type { ShutdownContext } from "./context.ts";
import { aGlance, type PeerWait } from "./peer-bounds.ts";
import type { Sighting } from "./sightings.ts";

const MOST_PEERS_NAMED = 8;

export interface Waited {
  readonly ending: WaitEnding;
  /** Those that were still behind at the end. */
  readonly left: readonly Sighting[];
}

/** Waits until no peer is behind this node, and puts that into the report. With no peer it takes one look, and leaves no trace. */
export async function waitForPeers(context: ShutdownContext, wait: PeerWait): Promise<Waited> {
  const { ports, record, peers, recorder, cancelled } = context;
  const { clock } = ports;
  const goal = wait.step === "done" ? "static" : wait.step;
  const sinceMs = clock.nowMs();
  const capMs = oneSecond(context) - sinceMs;
  /** In the order in which they were last seen behind. */
  const awaited = new Map<string, NodeStep>();
  let hasPaused = false;
  let hasOutwaitedJoin = false;
  let verdict: WaitEnding | number;
  for (;;) {
    const isAlone = !record.declared?.cluster && !peers.hasSeenCompany;
    await peers.look(goal, capMs, Math.min(wait.latestMs, isAlone ? aGlance(context) : Infinity));
    if (goal !== "workloads" && clock.nowMs() >= peers.joinEndMs) hasOutwaitedJoin ||= endBlindJoin(context);
    for (const { node, step } of peers.behind(goal)) {
      awaited.delete(node);
      awaited.set(node, step);
    }
    verdict = judge(context, wait, goal);
    if (typeof verdict !== "number") break;
    await clock.sleep(Math.min(peers.pauseMs, verdict - clock.nowMs()), cancelled);
    hasPaused = true;
  }

  const named = [...awaited].reverse().map(([node, step]) => ({ node, step }));
  const [last] = named;
  if (verdict === "passed" && last && peers.hasFallenSilent(last.node, goal)) verdict = "silent";
  if (verdict === "passed" && last && hasOutwaitedJoin && isStanding(last.step)) verdict = "time";
  const ending = verdict;
  if (hasPaused || last || (goal === "workloads" && ending === "blind"))
    recorder.waited({ step: wait.step, ending, peers: named.slice(0, MOST_PEERS_NAMED) }, sinceMs);
  return { ending, left: peers.behind(goal) };
}

/** Says whether peers have stayed in service, which the API showed too late for the workloads. */
function endBlindJoin({ peers, recorder }: ShutdownContext): boolean {
  const staying = peers.endJoin().map(({ node }) => node);
  if (staying.length === 0 || peers.isInDoubt) return false;
  const what = `${someOf(staying)} did not begin to shut down, which the API showed too late`;
  recorder.problem("peers", `${what}; this node's pods wait for its boot, or move when their tolerations run out`);
  return true;
}

/** How the wait ends, or else until when it may go on. */
function judge(context: ShutdownContext, wait: PeerWait, goal: StoppingStep): WaitEnding | number {
  const { ports, record, peers, lease } = context;
  const orAfter = (untilMs: number, ending: WaitEnding): WaitEnding | number =>
    ports.clock.nowMs() < Math.min(untilMs, wait.latestMs) ? Math.min(untilMs, wait.latestMs) : ending;
  if (isCalledOff(context)) return "cancelled";

  const behind = peers.behind(goal);
  const slowest = peers.slowest ?? "armed";
  // The way to the API may go with any node's network pods, and the API itself between two of this node's looks.
  const mayHaveGoneInTurn = !isBefore(goal, "api-address") && lease.hasTold("network") && !isBefore(slowest, "network");
  if (peers.isBlind && mayHaveGoneInTurn && isBefore(slowest, goal)) return "blind";
  const isCluster = record.declared?.cluster === true;
  if ((isCluster || peers.hasSeenCompany) && isBefore(slowest, goal)) {
    if (peers.isBlind && isCluster) return orAfter(wait.blindUntilMs, "blind");
    // No look has shown yet that all have passed.
    if (!peers.isBlind && behind.length === 0) return orAfter(wait.latestMs, "blind");
  }
  if (behind.length === 0) return "passed";
  const untilMs = ({ step }: Sighting): number => (isStanding(step) ? peers.joinEndMs : wait.untilMs(step));
  return orAfter(Math.max(...behind.map(untilMs)), "time");
}
