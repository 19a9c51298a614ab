/** The outside world as the shutdown logic sees it. A call ends by itself, unless it says otherwise. */
import type { Clock } from "../base/clock.ts";
import type { Log } from "../base/log.ts";
import type { Settings } from "../config/settings.ts";
import type { ApiTie } from "../plan/distributions.ts";
import type { JobTerms } from "../plan/jobs.ts";
import type { Peer } from "../plan/peers.ts";
import type { Pod, PodRef } from "../plan/pod.ts";
import type { Site } from "../plan/policy.ts";
import type { Selector } from "../plan/selector.ts";
import type { Taint, TaintChange } from "../plan/taints.ts";
import type { Webhook } from "../plan/webhooks.ts";
import type { JournalEntry, ShutdownRecord } from "./formats.ts";
import type { Hooks } from "./hook-runs.ts";
import type { Leases } from "./leases.ts";
import type { Exit, PodEnd } from "./pod-end.ts";
import type { Declaration, Report } from "./report.ts";

export interface Logind {
  /** Calls back with whether a shutdown is under way: on logind's signal, and on every `refresh`. */
  onPreparing(listener: (preparing: boolean) => void): void;
  /** Subscribes if need be, and asks logind directly, in case a signal was missed. Also keeps the lock from expiring. */
  refresh(): Promise<void>;
  /** Whether systemd is taking the system down, with or without logind's doing. Nothing cancels that. */
  isSystemStopping(): Promise<boolean>;
  limitMs(): Promise<number>;
  /** Under an endless limit, a delay lock makes an older logind fail its shutdown. */
  canUse(limitMs: number): Promise<boolean>;
  /** Never lowers a limit that logind can use. Returns the one in force afterwards. */
  raiseLimit(wantedMs: number): Promise<number>;
  /** Gives way to a higher limit that the agent's own hides, and returns the file that has it. Cheap if there is none. */
  uncoverLimit(): Promise<string | undefined>;
  /** Idempotent. The lock outlives this process, until `unlock` or for a minute or two. */
  lock(): Promise<void>;
  unlock(): Promise<void>;
}

export interface KubeletState {
  /** It does not run, and is not about to. A start that waits for the agent itself is no exception. */
  readonly stopped: boolean;
  readonly startQueued: boolean;
  /** On the monotonic clock. Undefined if it has not started in this boot. */
  readonly lastStartMs: number | undefined;
}

/** The host starts a stopped kubelet again by itself, should the agent die and the host stay up. */
export interface Comeback {
  /** For how long the agent needs the kubelet stopped. */
  readonly afterMs: number;
  /** Hears why there will be none, and the stop goes ahead. Without it, the kubelet is not stopped then. */
  onProblem?(step: string, message: string): void;
}

/** All that the agent does to the kubelet, however the host runs it. */
export interface Kubelet {
  /** What `stop` does to the API, as far as is known now. */
  apiTie(): ApiTie;
  state(): Promise<KubeletState>;
  /**
   * Also drops a start that is queued. Resolves once the kubelet is confirmed stopped. After `ended` it does nothing
   * more, since the return may have started the kubelet again. `killAfterMs` shortens its time to exit on SIGTERM.
   */
  stop(ended: AbortSignal, comeback?: Comeback, killAfterMs?: number): Promise<void>;
  /** For a kubelet that an admin has stopped. If that took the runtime down too, there is one until `ended`. */
  keepRuntime?(ended: AbortSignal): Promise<void>;
  /** Arranges the comeback ahead of `stop`, which must follow or be given up through `start`. */
  expectStop(comeback: Comeback): Promise<void>;
  /** Throws a Refusal unless the kubelet is stopped and, if `sinceMs` is given, has not been started since then. */
  confirmStopped(sinceMs?: number): Promise<void>;
  /** Once this has resolved, no comeback happens within `forMs`, not even one that was overdue. */
  keepStopped(forMs: number): Promise<void>;
  /** Whether a comeback is pending. That shows that an agent stopped the kubelet, even when no record does. */
  awaitsComeback(): Promise<boolean>;
  /** Begins the start without waiting for it, and calls the comeback off. */
  start(): Promise<void>;
}

export type PreStop =
  | { readonly kind: "exec"; readonly command: readonly string[] }
  | { readonly kind: "sleep"; readonly ms: number }
  | { readonly kind: "invalid"; readonly problem: string }
  | HttpPreStop;

export interface HttpPreStop {
  readonly kind: "http";
  readonly secure: boolean;
  readonly host: string | undefined;
  readonly port: number;
  readonly path: string;
  readonly headers: readonly (readonly [string, string])[];
}

export interface Container {
  readonly id: string;
  readonly sandboxId: string;
  readonly podUid: string;
  readonly name: string;
  readonly attempt: number;
  /** A container in an unknown state counts as running. */
  readonly state: "created" | "running" | "exited";
  readonly graceMs: number | undefined;
  readonly preStop: PreStop | undefined;
}

export interface Sandbox {
  readonly id: string;
  readonly pod: PodRef;
  readonly ready: boolean;
  readonly isStatic: boolean;
  readonly labels: Readonly<Record<string, string>>;
  readonly tierAnnotation: string | undefined;
}

export interface Runtime {
  /** How many containers it can stop at once without falling behind. */
  readonly parallelStops: number;
  /** What the runtime calls itself, such as "cri-o". */
  name(): Promise<string>;
  /** Whether a boot takes every sandbox and container from it, so that it lacks the pods that have yet to start again. */
  forgetsAtBoot(): Promise<boolean>;
  /** Of one pod, or of all. Exited ones are listed too. */
  containers(runtimeUid?: string): Promise<Container[]>;
  sandboxes(runtimeUid?: string): Promise<Sandbox[]>;
  usesHostNetwork(sandboxId: string): Promise<boolean>;
  hostPathsOf(container: Container): Promise<string[]>;
  exitOf(container: Container): Promise<Exit>;
  /** Throws if the hook fails. `fallbackIp` serves for a pod whose sandbox has no address of its own. */
  runPreStop(
    container: Container,
    preStop: PreStop & { kind: "exec" | "http" },
    fallbackIp: string | undefined,
    signal: AbortSignal,
  ): Promise<void>;
  /**
   * The stop signal, then SIGKILL. `graceMs` counts from the signal, which a busy runtime sends seconds late, and
   * `limitMs` from this call; whichever ends first kills. Resolves when the container has exited. It does not wait for
   * a runtime that is away, and throws RuntimeAway.
   */
  stopContainer(container: Container, graceMs: number, limitMs: number): Promise<void>;
  /** SIGKILL, with no stop signal before it. */
  killContainer(container: Container): Promise<void>;
  /** Only for one that does not run: the runtime would kill it. Its log stays. */
  removeContainer(container: Container): Promise<void>;
  stopSandbox(sandboxId: string): Promise<void>;
}

/** The node's pods as last seen, from the API or, until that answers, from disk. */
export interface PodSource {
  all(): Pod[];
  get(uid: string): Pod | undefined;
  /** Returns the way to unsubscribe. */
  onChange(listener: (pod: Pod) => void): () => void;
}

/** What keeps the PodSource up to date. */
export interface PodWatch {
  /**
   * Lists the pods and watches anew, at once, whatever state it was in. Resolves after the list, which may be never.
   * A shutdown says how long it waits for that: Retry-After does not count until then, and only briefly afterwards.
   */
  restart(shutdownWaitsUntilMs?: number): Promise<void>;
  /** Closes its connection until the next `restart`. */
  pause(): void;
}

export interface ClusterEvent {
  /** Undefined for an event of the node. */
  readonly pod?: PodRef;
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly message: string;
  readonly drill?: boolean;
}

/** How many requests PodApi and NodeApi have under way at once, between them. Any more wait for a connection. */
export const API_CONNECTIONS = 16;
/** The most that deletes get of them. Webhooks on deletes are common, and one that hangs must leave the statuses a way. */
export const DELETE_CONNECTIONS = 6;

/** One attempt each, and idempotent. They throw PodGone, a Refusal, or anything else for a fault that may pass. */
export interface PodApi {
  list(signal: AbortSignal): Promise<Pod[]>;
  /** Sets Ready=False, and adds DisruptionTarget and the mark. */
  markUnready(pod: PodRef, message: string, signal: AbortSignal): Promise<void>;
  unmark(pod: PodRef, signal: AbortSignal): Promise<void>;
  /** The only call that writes a terminal phase, or a stop in place. A phase that the pod already has stays. Returns the pod as stored. */
  recordEnd(pod: PodRef, end: PodEnd, signal: AbortSignal): Promise<Pod>;
  /** Never removes the object of a pod that is not terminal. */
  deleteGracefully(pod: PodRef, graceMs: number, signal: AbortSignal): Promise<void>;
  /** Only for a pod that is terminal. */
  deleteNow(pod: PodRef, signal: AbortSignal): Promise<void>;
}

/** As PodApi, but a conflict is retried at once. The calls that undo something leave alone what others put there. */
export interface NodeApi {
  cordon(signal: AbortSignal): Promise<void>;
  uncordon(signal: AbortSignal): Promise<void>;
  setShutdownCondition(signal: AbortSignal): Promise<void>;
  clearShutdownCondition(signal: AbortSignal): Promise<void>;
  setNotReady(signal: AbortSignal): Promise<void>;
  /** Takes them out of status.volumesInUse, after which the cluster may detach them. */
  delistVolumes(ids: readonly string[], signal: AbortSignal): Promise<void>;
  volumesInUse(signal: AbortSignal): Promise<string[]>;
  /** Those of `ids` whose detach is not known to be over. */
  stillAttached(ids: readonly string[], signal: AbortSignal): Promise<string[]>;
  /** Changes nothing; throws a Refusal if these credentials may not taint. */
  probeTainting(signal: AbortSignal): Promise<void>;
  addTaints(taints: readonly Taint[], signal: AbortSignal): Promise<void>;
  /** Removes the taints that the agent added, and applies `then` in the same write. */
  removeOwnTaints(then: readonly TaintChange[], signal: AbortSignal): Promise<void>;
  renewLease(signal: AbortSignal): Promise<void>;
  /** Whether the kubelet has reported the node Ready at `since` or later, by this host's clock. */
  isReadySince(since: Date, signal: AbortSignal): Promise<boolean>;
  emit(event: ClusterEvent, signal: AbortSignal): Promise<void>;
}

/** One that proxies stop sending requests for to a pod that is not ready. */
export interface Service {
  readonly namespace: string;
  readonly name: string;
  readonly selector: Selector;
}

/** What the EndpointSlices of some Services show as ready. */
export interface ReadyEndpoints {
  /** The UIDs of this node's pods. */
  readonly here: ReadonlySet<string>;
  /** Those of the Services that have one on another node. */
  readonly servedElsewhere: ReadonlySet<Service>;
}

/** Each gives undefined if these credentials lack the reader role. */
export interface ClusterApi {
  /** Those that fail closed on something that a node's return needs. */
  webhooks(signal: AbortSignal): Promise<Webhook[] | undefined>;
  /** In a large cluster, only some of them. */
  peers(signal: AbortSignal): Promise<Peer[] | undefined>;
  /** A kubelet's credentials need no role for these. */
  services(namespace: string, signal: AbortSignal): Promise<Service[] | undefined>;
  /** Tells of the ready endpoints at first, and after each change. It goes on until `signal`, unless the server ends it. */
  followEndpoints(
    services: readonly Service[],
    listener: (ready: ReadyEndpoints) => void,
    signal: AbortSignal,
  ): Promise<void>;
}

/** The cluster's real API servers, as last read. The kubelet's `apiTie` goes by them. */
export interface ApiServers {
  /** This node has none of them, but a member of their datastore stops with its kubelet. */
  readonly isDatastoreHere: boolean;
  /** Those on other hosts. */
  peers(): readonly string[];
  /** Never rejects: without an answer, what was known stands, but a server that once had peers is not alone. */
  refresh(signal: AbortSignal): Promise<void>;
}

/** The webhooks as last read, for a shutdown without the API. */
export interface KeptWebhooks {
  all(): readonly Webhook[];
  replaceAll(webhooks: readonly Webhook[]): void;
}

export interface DisruptionBudget {
  readonly name: string;
  readonly selector: Selector;
  readonly disruptionsAllowed: number;
}

/** No call changes anything. */
export interface Disruptions {
  /** Whether the pod's budget would let it go, were it the only one. */
  mayEvict(pod: PodRef, signal: AbortSignal): Promise<boolean>;
  /** Undefined if these credentials may not read them. A kubelet's may not. */
  budgetsIn(namespace: string, signal: AbortSignal): Promise<DisruptionBudget[] | undefined>;
  jobTerms(namespace: string, name: string, signal: AbortSignal): Promise<JobTerms | "gone" | "forbidden">;
}

/** What a mount shows. */
export interface Source {
  /** The device number and the source: together they name a file system. One alone names any on that device. */
  readonly fileSystem: string;
  /** The folder of that file system which is mounted. */
  readonly root: string;
}

/** Storage on this node that other nodes can reach too. Each step is one try, is idempotent, and throws unless it is confirmed. */
export interface Volume {
  readonly id: string;
  readonly name: string;
  /** As the runtime knows them. */
  readonly podUids: readonly string[];
  /** `id` may stand in the node's status.volumesInUse. */
  readonly mayBeListed: boolean;
  /** Set if the agent has no way to release it. */
  readonly obstacle: string | undefined;
  /** By these `unstage` knows it wherever else the host has it mounted. */
  readonly sources?: readonly Source[];
  /** It has folders, but nothing is mounted there that would show its sources. */
  readonly isUnmounted?: boolean;
  /** Unmounts it from one pod. */
  unpublish(podUid: string, signal: AbortSignal): Promise<void>;
  /** Unmounts it from the node. */
  unstage(signal: AbortSignal): Promise<void>;
  /** Removes the kubelet's records of it. `list` then no longer has it. */
  forget(): Promise<void>;
}

export interface Volumes {
  /** `knownSources` gives, by a volume's id, the `sources` of an earlier listing in this shutdown. */
  list(knownSources?: (id: string) => readonly Source[]): Promise<Volume[]>;
  /** For those of the node's status.volumesInUse that `list` lacks. Each has an obstacle if it may be mounted after all. */
  neverMounted(ids: readonly string[]): Promise<Volume[]>;
  /** Mount points of pod volumes whose storage other nodes can reach too. */
  stillMounted(): Promise<string[]>;
}

export interface Store {
  readShutdown(): Promise<ShutdownRecord | undefined>;
  writeShutdown(record: ShutdownRecord): Promise<void>;
  clearShutdown(): Promise<void>;
  /** A report so far. It stands unless a later one with the same start replaces it. */
  writeDraft(report: Report): Promise<void>;
  writeReport(report: Report): Promise<void>;
  readReport(of: Pick<Report, "startedAt" | "trigger">): Promise<Report | undefined>;
}

/**
 * What a successor must know if this process dies. It lasts for one boot and needs no disk. The calls neither wait nor
 * throw, so an entry is in place before the step that it announces.
 */
export interface Journal {
  read(): JournalEntry[];
  append(entry: JournalEntry): void;
  clear(): void;
}

export interface FoundDeclaration {
  /** Absent if nothing in it can be used. */
  readonly declared?: Declaration | undefined;
  readonly ageMs: number;
  /** What is wrong with it. */
  readonly faults: readonly string[];
}

export interface Declarations {
  /** Reads the declaration and removes it, so that it holds for one shutdown. Never rejects. */
  take(): Promise<FoundDeclaration | undefined>;
}

/** The part that this process has in the DaemonSet's work: as its pod, or on the host while no pod runs. */
export interface DaemonSetPart {
  readonly role: "pod" | "deputy";
  /** Whether systemd keeps the containers up for it in a shutdown that bypasses logind. Never rejects. */
  isHeldBack(): Promise<boolean>;
}

export interface Ports {
  readonly settings: Settings;
  readonly site: Site & {
    readonly nodeName: string;
    readonly bootId: string;
    /** When systemd's boot began, on the monotonic clock. A soft reboot moves this, and keeps the id, the clock and /run. */
    readonly bootedAtMs: number;
    readonly agentVersion: string;
    /** At boot the kubelet does not wait for the agent, so it may start at any moment. */
    readonly kubeletStartsUnasked?: boolean;
  };
  /** Absent for the package's agent. */
  readonly daemonSet?: DaemonSetPart | undefined;
  readonly clock: Clock;
  readonly log: Log;
  readonly logind: Logind;
  readonly kubelet: Kubelet;
  readonly runtime: Runtime;
  readonly pods: PodSource;
  readonly podWatch: PodWatch;
  readonly podApi: PodApi;
  readonly nodeApi: NodeApi;
  readonly clusterApi: ClusterApi;
  /** Absent where the kubeconfig's address is the only one that the agent uses. */
  readonly apiServers?: ApiServers | undefined;
  readonly leases: Leases;
  readonly declarations: Declarations;
  readonly webhooks: KeptWebhooks;
  readonly volumes: Volumes;
  readonly hooks: Hooks;
  readonly store: Store;
  readonly journal: Journal;
}
