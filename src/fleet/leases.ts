import type { PeerLease } from "../model/leases.ts";
import type { ClusterNodes } from "./cluster.ts";
import { whyUnlisted } from "./connect.ts";
import type { NodeFacts } from "./node-facts.ts";

/** By the node's name. Asks only if a node with an agent is down, and never rejects: the right to list them is optional. */
export async function findLeases(
  cluster: ClusterNodes,
  nodes: readonly NodeFacts[],
): Promise<{ leases: ReadonlyMap<string, PeerLease>; leasesUnlisted: string | null }> {
  try {
    const leases = nodes.some(({ ready, published }) => ready !== "True" && published) ? await cluster.leases() : [];
    return { leases: new Map(leases.map((lease) => [lease.node, lease])), leasesUnlisted: null };
  } catch (error) {
    return { leases: new Map(), leasesUnlisted: whyUnlisted(error) };
  }
}
