/** The stored formats. A change that older files would not pass needs a new version, and a migration from each older one. */
import * as z from "zod";
import type { Pod } from "../plan/pod.ts";
import { TRIGGERS } from "../report/report.ts";
import type { PodEnd } from "../shutdown/pod-end.ts";

export const FORMAT_VERSION = 1;

const identity = { namespace: z.string(), name: z.string(), uid: z.string(), runtimeUid: z.string() };

const pod: z.ZodType<Pod> = z.object({
  ...identity,
  source: z.enum(["api", "mirror", "unmirrored"]),
  labels: z.record(z.string(), z.string()),
  owner: z.object({ kind: z.string(), uid: z.string() }).optional(),
  priority: z.number(),
  graceMs: z.number().optional(),
  hostNetwork: z.boolean(),
  hostPaths: z.array(z.string()),
  externalStorage: z.boolean(),
  containers: z.array(
    z.object({
      name: z.string(),
      role: z.enum(["init", "sidecar", "main"]),
      restartPolicy: z.enum(["Always", "OnFailure", "Never"]),
    }),
  ),
  tierAnnotation: z.string().optional(),
  keep: z.boolean(),
  ip: z.string().optional(),
  started: z.boolean(),
  ready: z.boolean(),
  terminal: z.boolean(),
  deleting: z.boolean(),
  mark: z.enum(["stopped", "deleted", "rejected"]).optional(),
});

export const podsFile = z.object({ node: z.string(), pods: z.array(pod) });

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

const podEnd: z.ZodType<PodEnd> = z.union([
  z.object({ kind: z.literal("rejected"), message: z.string() }),
  z.object({ kind: z.literal("terminated"), message: z.string(), containers: containerEnds }),
  z.object({ kind: z.literal("finished"), phase: z.enum(["Succeeded", "Failed"]), containers: containerEnds }),
]);

const missedStatus = z.object({ pod: z.object(identity), end: podEnd });

export const shutdownFile = z.object({
  bootId: z.string(),
  trigger: z.enum(TRIGGERS),
  startedAt: z.string(),
  /** On the monotonic clock of that boot. */
  startMs: z.number(),
  deadlineMs: z.number(),
  stoppedKubelet: z.boolean(),
  released: z.boolean(),
  /** Final statuses that the API has not acknowledged. */
  missed: z.array(missedStatus),
});

export type MissedStatus = Readonly<z.output<typeof missedStatus>>;
export type ShutdownRecord = Readonly<z.output<typeof shutdownFile>>;
