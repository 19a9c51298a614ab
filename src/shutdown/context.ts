import type { ShutdownRecord } from "../model/formats.ts";
import type { Ports } from "../model/ports.ts";
import type { Plan } from "../plan/plan.ts";
import type { WholeCluster } from "../plan/whole-cluster.ts";
import type { ApiProspect } from "./api-prospect.ts";
import { CutOffs } from "./cut-offs.ts";
import { OwnLease } from "./lease.ts";
import type { Outlook } from "./look-around.ts";
import { LowPriorityQueue } from "./low-priority.ts";
import type { Mode } from "./mode.ts";
import { PeerWatch } from "./peer-watch.ts";
import type { Progress } from "./progress.ts";
import type { Recorder } from "./recorder.ts";
import { ReplicaDeletes } from "./replica-deletes.ts";
import { ShutdownWrites } from "./shutdown-writes.ts";
import { FinalStatuses } from "./statuses.ts";
import { StopPacer } from "./stop-pacer.ts";
import { Teardowns } from "./teardowns.ts";

/** What is settled before the first step. */
export interface ShutdownBasis {
  readonly ports: Ports;
  readonly mode: Mode;
  /** As it was when this process took the shutdown up. */
  readonly record: ShutdownRecord;
  /** An earlier process died in this shutdown. */
  readonly isResumed: boolean;
  /** Changes the stored record. Never rejects. */
  readonly save: (changes: Partial<ShutdownRecord>) => Promise<void>;
  readonly api: ApiProspect;
  readonly recorder: Recorder;
  readonly progress: Progress;
  /** The host stays up after all. Pods that are stopping finish, and no further tier begins. */
  readonly cancelled: AbortSignal;
  /** Fires at the release. Nothing may be started afterwards: the kubelet may be back. */
  readonly ended: AbortSignal;
}

/** What the steps of one shutdown share: its background work, and what earlier steps leave for later ones. */
export interface ShutdownContext extends ShutdownBasis {
  readonly lowPriority: LowPriorityQueue;
  readonly pacer: StopPacer;
  readonly writes: ShutdownWrites;
  readonly statuses: FinalStatuses;
  readonly deletes: ReplicaDeletes;
  readonly cutOffs: CutOffs;
  readonly teardowns: Teardowns;
  readonly lease: OwnLease;
  readonly peers: PeerWatch;
  /** Set in a cluster shutdown, once the peers have had their time to begin. */
  joined?: WholeCluster | undefined;
  answers?: { readonly askedAtMs: number; readonly arrived: Promise<unknown> };
  /** Why the last try at the cordon failed, while it is still being tried. */
  cordonFailure?: unknown;
  outlook?: Outlook;
  plan?: Plan;
}

export function createContext(basis: ShutdownBasis): ShutdownContext {
  const lowPriority = new LowPriorityQueue(basis.ports.clock, basis.ended);
  const writes = new ShutdownWrites(basis, lowPriority);
  const statuses = new FinalStatuses(basis, writes, lowPriority);
  const [deletes, cutOffs] = [new ReplicaDeletes(basis), new CutOffs(basis)];
  const pacer = new StopPacer(basis.ports.clock, basis.ports.runtime, basis.ended);
  const teardowns = new Teardowns(basis, lowPriority, pacer);
  const peers = new PeerWatch(basis);
  const amongPeers = { lease: new OwnLease(basis, () => peers.lagMs ?? 0), peers, joined: basis.record.joined };
  return { ...basis, lowPriority, pacer, writes, statuses, deletes, cutOffs, teardowns, ...amongPeers };
}
