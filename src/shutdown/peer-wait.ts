import type { WaitEnding } from "../model/report.ts";
import { isBefore, isStanding, type NodeStep, type StoppingStep } from "../plan/node-steps.ts";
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
  let verdict: WaitEnding | number;
  for (;;) {
    const isAlone = !record.declared?.cluster && !peers.hasSeenCompany;
    await peers.look(goal, capMs, Math.min(wait.latestMs, isAlone ? aGlance(context) : Infinity));
    if (goal !== "workloads" && clock.nowMs() >= peers.joinEndMs) peers.endJoin();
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
  const ending = verdict === "passed" && named[0] && peers.hasFallenSilent(named[0].node, goal) ? "silent" : verdict;
  if (hasPaused || named.length > 0)
    recorder.waited({ step: wait.step, ending, peers: named.slice(0, MOST_PEERS_NAMED) }, sinceMs);
  return { ending, left: peers.behind(goal) };
}

/** How the wait ends, or else until when it may go on. */
function judge(context: ShutdownContext, wait: PeerWait, goal: StoppingStep): WaitEnding | number {
  const { ports, record, peers, lease } = context;
  const orAfter = (untilMs: number, ending: WaitEnding): WaitEnding | number =>
    ports.clock.nowMs() < Math.min(untilMs, wait.latestMs) ? Math.min(untilMs, wait.latestMs) : ending;
  if (isCalledOff(context)) return "cancelled";

  const behind = peers.behind(goal);
  const slowest = peers.slowest ?? "armed";
  // The control plane goes once it has seen all nodes get this far, which may be between two of this node's looks.
  const mayHaveGoneInTurn = goal === "static" && lease.hasTold(goal) && !isBefore(slowest, "network");
  if (peers.isInDoubt && mayHaveGoneInTurn && isBefore(slowest, goal)) return "blind";
  if (record.declared?.cluster && isBefore(slowest, goal)) {
    if (peers.isBlind) return orAfter(wait.blindUntilMs, "blind");
    if (peers.isInDoubt && behind.length === 0) return orAfter(wait.latestMs, "blind");
  }
  if (behind.length === 0) return "passed";
  const untilMs = ({ step }: Sighting): number => (isStanding(step) ? peers.joinEndMs : wait.untilMs(step));
  return orAfter(Math.max(...behind.map(untilMs)), "time");
}
