import { isStanding } from "../../../src/plan/node-steps.ts";

/**
 * Another node, as its Lease shows it at `nowMs`. `steps` maps the time from which it is at a step to that step;
 * "none" is an agent that knows no steps. It writes as an agent or a kubelet would, until `silentFromMs`.
 */
export function peer(node, steps, { silentFromMs = Infinity, cluster = false, clockAheadMs = 0 } = {}) {
  const changes = Object.entries(steps)
    .map(([atMs, step]) => ({ atMs: Number(atMs), step }))
    .sort((a, b) => a.atMs - b.atMs);
  const beganAtMs = changes.find(({ step }) => !isStanding(step))?.atMs;
  return (nowMs) => {
    const untilMs = Math.min(nowMs, silentFromMs);
    const { atMs, step } = changes.findLast((change) => change.atMs <= untilMs) ?? {};
    if (!step) return [];
    const isKubelets = step !== "none" && isStanding(step);
    const writtenAtMs = untilMs - ((untilMs - atMs) % (isKubelets || step === "none" ? 10_000 : 2000));
    const write = (ms) => ({ stamp: String(ms), agoMs: Math.max(0, nowMs - ms - clockAheadMs) });
    return {
      node,
      step: step === "none" ? undefined : step,
      note: isKubelets ? {} : { cluster, elapsedMs: writtenAtMs - beganAtMs },
      said: write(isKubelets ? atMs : writtenAtMs),
      renewed: write(writtenAtMs),
      isRenewedByAgent: !isKubelets,
      durationMs: 40_000,
    };
  };
}

/** Gives a FakeNode the reader role, and these peers. */
export function among(node, ...peers) {
  node.peerLeases = () => peers.flatMap((leaseAt) => leaseAt(node.clock.nowMs()));
}

/** The steps that a FakeNode has said, each with when it first did. */
export const stepsOf = ({ said }) =>
  said.filter(({ step }, index) => step !== said[index - 1]?.step).map(({ step, atMs }) => [step, atMs]);
