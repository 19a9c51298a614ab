/** The stored formats. A change that older files would not pass needs a new version, and a migration from each older one. */
import * as z from "zod";
import { GUARD_IDS } from "../plan/drill.ts";
import { HOOK_MOMENTS } from "../plan/hooks.ts";
import { NODE_STEPS } from "../plan/node-steps.ts";
import { IN_TREE_DISKS, type Pod } from "../plan/pod.ts";
import { TIERS } from "../plan/policy.ts";
import { OPERATORS } from "../plan/selector.ts";
import { JUDGED, type Webhook } from "../plan/webhooks.ts";
import type { PodEnd } from "./pod-end.ts";
import {
  API_LOSSES,
  API_RESULTS,
  type Declaration,
  HOOK_RESULTS,
  type HookReport,
  PRE_STOP_RESULTS,
  OUTCOMES,
  POD_RESULTS,
  type PodReport,
  type Problem,
  type Report,
  type StageReport,
  TRIGGERS,
  type VolumeReport,
  WAIT_ENDINGS,
  type WaitReport,
} from "./report.ts";
import { traits } from "./traits-format.ts";

export const FORMAT_VERSION = 1;

const podRef = { namespace: z.string(), name: z.string(), uid: z.string() };
const identity = { ...podRef, runtimeUid: z.string() };

const selector = z.array(z.object({ key: z.string(), operator: z.enum(OPERATORS), values: z.array(z.string()) }));

const pod: z.ZodType<Pod> = z.object({
  ...identity,
  source: z.enum(["api", "mirror", "unmirrored"]),
  labels: z.record(z.string(), z.string()),
  owner: z.object({ kind: z.string(), uid: z.string(), name: z.string().optional() }).optional(),
  priority: z.number(),
  graceMs: z.number().optional(),
  idlesAfterGrace: z.boolean().optional(),
  hostNetwork: z.boolean(),
  hostPaths: z.array(z.string()),
  externalStorage: z.boolean(),
  kubeletHeld: z.array(z.object({ kind: z.enum([...IN_TREE_DISKS, "resourceClaim"]), name: z.string() })).optional(),
  traits: traits.optional(),
  containers: z.array(
    z.object({
      name: z.string(),
      role: z.enum(["init", "sidecar", "main"]),
      restartPolicy: z.enum(["Always", "OnFailure", "Never"]),
      restartRules: z
        .array(
          z.object({ operator: z.enum(["In", "NotIn"]), exitCodes: z.array(z.number()), restartsAll: z.boolean() }),
        )
        .optional(),
    }),
  ),
  tierAnnotation: z.string().optional(),
  keep: z.boolean(),
  restartInPlace: z.boolean().optional(),
  emptyDirs: z.array(z.string()).optional(),
  jobIndexFailures: z.number().optional(),
  nodeTerms: z.array(selector).optional(),
  tolerations: z
    .array(z.object({ key: z.string().optional(), value: z.string().optional(), effect: z.string().optional() }))
    .optional(),
  notReadyToleranceMs: z.number().optional(),
  ip: z.string().optional(),
  onHost: z.object({ ip: z.string(), ports: z.array(z.number()) }).optional(),
  started: z.boolean(),
  mayBeForgotten: z.literal(true).optional(),
  ready: z.boolean(),
  terminal: z.boolean(),
  deleting: z.boolean(),
  mark: z.enum(["stopped", "deleted", "rejected"]).optional(),
});

export const podsFile = z.object({ node: z.string(), pods: z.array(pod) });

const webhook: z.ZodType<Webhook> = z.object({
  name: z.string(),
  judges: z.array(z.enum(JUDGED)),
  namespaceSelector: selector,
  objectSelector: selector,
  backend: z.union([z.object({ namespace: z.string(), selector }), z.object({ host: z.string(), port: z.number() })]),
});

export const webhooksFile = z.object({ webhooks: z.array(webhook) });

export const serversFile = z.object({
  /** The cluster's API servers, as host:port. */
  servers: z.array(z.string()).readonly(),
  /** Those of the Node object. Only where they tell whose the one server is. */
  nodeAddresses: z.array(z.string()).readonly().optional(),
  /** Other hosts' that an earlier reading named and the last did not, the latest first. They may be back by now. */
  earlier: z.array(z.string()).readonly().optional(),
  /** As the installation says, for those who read only this file. */
  hasJoined: z.boolean().optional(),
});

export const bootFile = z.object({
  bootId: z.string(),
  /** It alone changes at a soft reboot. */
  bootedAtMs: z.number().optional(),
  /** The `startedAt` of each shutdown of this boot that the node has returned from. */
  settled: z.array(z.string()),
  /** That of each shutdown of an earlier boot whose killed pods no Event has named since. */
  untoldKills: z.array(z.string()).optional(),
});

const containerEnds = z.array(
  z.object({
    id: z.string(),
    name: z.string(),
    attempt: z.number(),
    stoppedByAgent: z.boolean(),
    code: z.number(),
    reason: z.string(),
    startedAt: z.string().optional(),
    finishedAt: z.string().optional(),
  }),
);

const anyEnd = { deletedByAgent: z.boolean().optional() };

const podEnd: z.ZodType<PodEnd> = z.union([
  z.object({ ...anyEnd, kind: z.literal("rejected"), message: z.string() }),
  z.object({ ...anyEnd, kind: z.literal("terminated"), message: z.string(), containers: containerEnds }),
  z.object({
    ...anyEnd,
    kind: z.literal("finished"),
    phase: z.enum(["Succeeded", "Failed"]),
    containers: containerEnds,
  }),
]);

const missedStatus = z.object({ pod: z.object(identity), end: podEnd });

/** A pod whose containers, in `containerIds`, would pass for complete if they exited 0 on their stop signal. */
const cutOffPod = z.object({
  pod: z.object(identity),
  containerIds: z.array(z.string()),
  /** The kubelet runs such a pod again only if it finds no container of it at all. */
  neverRestarts: z.boolean(),
  graceEndMs: z.number(),
});

export const drillOrder = z.object({
  through: z.enum(TIERS),
  selector: z.string().optional(),
  noApi: z.boolean(),
  holdMs: z.number(),
  reason: z.string().optional(),
  ignoredGuards: z.array(z.enum(GUARD_IDS)).readonly(),
});

const declaration: z.ZodType<Declaration> = z.object({
  cluster: z.boolean(),
  withinMs: z.number().optional(),
  reason: z.string().optional(),
});

const times = { startMs: z.number().optional(), endMs: z.number().optional() };

const hookReport: z.ZodType<HookReport> = z.object({
  name: z.string(),
  when: z.enum(HOOK_MOMENTS),
  result: z.enum(HOOK_RESULTS),
  timeoutMs: z.number(),
  ...times,
  exitCode: z.number().optional(),
  signal: z.string().optional(),
  output: z.string().optional(),
});

export const shutdownFile = z.object({
  bootId: z.string(),
  trigger: z.enum(TRIGGERS),
  startedAt: z.string(),
  /** On the monotonic clock of that boot. */
  startMs: z.number(),
  deadlineMs: z.number(),
  stoppedKubelet: z.boolean(),
  released: z.boolean(),
  /** The return from it has begun, so it is not to be resumed. */
  over: z.boolean().optional(),
  /** When logind announced the next one, if that has no record of its own yet. */
  announcedAgainMs: z.number().optional(),
  /** Final statuses that the API has not acknowledged. */
  missed: z.array(missedStatus),
  /** Those that were signalled, and have no acknowledged final status. */
  cutOff: z.array(cutOffPod).optional(),
  /** taintsOnReturn have had their turn. */
  returnTainted: z.boolean().optional(),
  /** The after-return hooks that have been begun. */
  returnHooks: z.array(hookReport).optional(),
  drill: drillOrder.optional(),
  declared: declaration.optional(),
  apiLoss: z.enum(API_LOSSES).optional(),
  declarationFaults: z.array(z.string()).readonly().optional(),
  /** What the wait for the peers of a cluster shutdown has found. A process that takes over plans by the same. */
  joined: z
    .object({ keepsPods: z.boolean(), mustDetach: z.array(z.string()).readonly(), lagMs: z.number().optional() })
    .optional(),
});

const podReport: z.ZodType<PodReport> = z.object({
  ...podRef,
  ...times,
  result: z.enum(POD_RESULTS),
  tier: z.enum(TIERS).optional(),
  reason: z.string().optional(),
  restartInPlace: z.string().optional(),
  wantedGraceMs: z.number().optional(),
  graceMs: z.number().optional(),
  containers: z
    .array(
      z.object({
        name: z.string(),
        exitCode: z.number(),
        killed: z.boolean(),
        hook: z.enum(PRE_STOP_RESULTS).optional(),
      }),
    )
    .optional(),
  api: z.enum(API_RESULTS).optional(),
  sandboxStopped: z.boolean().optional(),
});

const volumeReport: z.ZodType<VolumeReport> = z.object({
  id: z.string(),
  name: z.string(),
  pods: z.array(z.string()),
  result: z.enum(["released", "kept"]),
  reason: z.string().optional(),
  endMs: z.number().optional(),
  api: z.enum(API_RESULTS).optional(),
  detachedMs: z.number().optional(),
});

const stageReport: z.ZodType<StageReport> = z.object({
  ...times,
  tier: z.enum(TIERS),
  priority: z.number().optional(),
  part: z.string().optional(),
  periodMs: z.number(),
  pods: z.number(),
});

const waitReport: z.ZodType<WaitReport> = z.object({
  step: z.enum(NODE_STEPS),
  startMs: z.number(),
  endMs: z.number(),
  ending: z.enum(WAIT_ENDINGS),
  peers: z.array(z.object({ node: z.string(), step: z.enum(NODE_STEPS) })),
});

const problem: z.ZodType<Problem> = z.object({ step: z.string(), pod: z.string().optional(), message: z.string() });

export const reportFile: z.ZodType<Report> = z.object({
  agentVersion: z.string(),
  node: z.string(),
  bootId: z.string(),
  trigger: z.enum(TRIGGERS),
  observeOnly: z.boolean(),
  outcome: z.enum(OUTCOMES),
  startedAt: z.iso.datetime(),
  durationMs: z.number(),
  budgetMs: z.number(),
  windowMs: z.number(),
  stages: z.array(stageReport),
  pods: z.array(podReport),
  volumes: z.array(volumeReport).optional(),
  problems: z.array(problem),
  drill: drillOrder.extend({ returnMs: z.number().optional() }).optional(),
  declared: declaration.optional(),
  waits: z.array(waitReport).optional(),
  hooks: z.array(hookReport).optional(),
  apiLoss: z.enum(API_LOSSES).optional(),
});

/** One line of the journal. Of two about the same thing, the later holds. */
export const journalEntry = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("record"), record: shutdownFile }),
  z.object({
    kind: z.literal("turn"),
    pod,
    graceEndMs: z.number(),
    /** Those that still ran when the turn began. */
    containerIds: z.array(z.string()),
    /** The pod may have noticed the shutdown, so however it ends, it was interrupted. */
    signalled: z.boolean(),
  }),
  z.object({ kind: z.literal("hook"), containerId: z.string(), startMs: z.number(), result: z.enum(PRE_STOP_RESULTS) }),
  /** The runtime went away after it was asked to stop the container, and would signal it a second time. */
  z.object({ kind: z.literal("signal"), containerId: z.string() }),
  z.object({
    kind: z.literal("sources"),
    volumeId: z.string(),
    sources: z.array(z.object({ fileSystem: z.string(), root: z.string() })).readonly(),
  }),
  z.object({ kind: z.literal("pod"), report: podReport }),
  z.object({ kind: z.literal("volume"), report: volumeReport }),
  z.object({ kind: z.literal("stage"), report: stageReport }),
  z.object({ kind: z.literal("wait"), report: waitReport }),
  z.object({ kind: z.literal("host-hook"), report: hookReport }),
  z.object({ kind: z.literal("problem"), problem }),
]);

export type BootNote = Readonly<z.output<typeof bootFile>>;
export type CutOffPod = Readonly<z.output<typeof cutOffPod>>;
export type JournalEntry = Readonly<z.output<typeof journalEntry>>;
export type MissedStatus = Readonly<z.output<typeof missedStatus>>;
export type SavedServers = Readonly<z.output<typeof serversFile>>;
export type ShutdownRecord = Readonly<z.output<typeof shutdownFile>>;
