/** Nodes that go down together wait for each other only until offsets that follow from their own budgets. */
import { budgetMs } from "../../plan/budget.ts";
import { printable } from "../../text/printable.ts";
import { counted, seconds, someOf } from "../../text/words.ts";
import { pass, skip, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { AGENT } from "../remedies.ts";

export const checkBudgets: Check = async ({ probes: { settings }, peerLeases, chain }) => {
  if (settings.observeOnly) return skip("observeOnly is set, so this node takes no part in the order across nodes.");
  const [{ leases, next }, ups] = await Promise.all([peerLeases(), chain().catch(() => undefined)]);
  const peers = leases.filter(({ renewed, durationMs }) => renewed.agoMs <= durationMs);
  if (peers.length === 0) return pass("No other node is up.");

  const ownMs = budgetMs(settings);
  const others = `${next ? "the first " : ""}${counted(peers.length, "other node")}`;
  const odd = peers
    .filter(({ note }) => note.budgetMs !== ownMs)
    .map(({ node, note }) => `${printable(node)} (${note.budgetMs === undefined ? "none" : seconds(note.budgetMs)})`);
  if (odd.length === 0) return pass(`A shutdown may take ${seconds(ownMs)} here and on ${others}.`);

  const facts = `A shutdown may take ${seconds(ownMs)} here, but that budget differs on ${odd.length} of ${others}: ${someOf(odd)}.`;
  if (!ups) return pass(`${facts} That matters only if they go down together, and this node has no UPS.`);
  return warn(
    `${facts} In a power cut, the node with less time stops its storage and network while the others' pods still need them.`,
    `Give every node the same grace periods. To see this node's, run ${AGENT} config show.`,
    ...(peers.some(({ note }) => note.budgetMs === undefined)
      ? [
          `A node with "none" has no armed agent, or one that is too old to wait for others. To see which, run ${AGENT} nodes.`,
        ]
      : []),
  );
};
