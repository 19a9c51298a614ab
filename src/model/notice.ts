/** What a notice says, and how notices are kept. Both formats are stable: add only optional fields. */
import * as z from "zod";
import { OUTCOMES } from "./report.ts";

/** The first few of `count`. */
const someNames = z.object({ count: z.number(), names: z.array(z.string()) });

const shutdown = z.object({
  /** Its report's. */
  id: z.string(),
  startedAt: z.iso.datetime(),
  windowMs: z.number(),
  cluster: z.boolean(),
  reason: z.string().optional(),
});

const result = z.object({
  outcome: z.enum(OUTCOMES),
  /** Why it is degraded, in the agent's own words. */
  why: z.string().optional(),
  durationMs: z.number(),
  stoppedPods: z.number(),
  killedPods: someNames,
  keptVolumes: someNames,
  failedHooks: someNames,
});

const common = {
  id: z.string(),
  /** When it happened. */
  time: z.iso.datetime(),
  node: z.string(),
  drill: z.boolean(),
  observeOnly: z.boolean(),
};

const begun = z.object({ event: z.literal("begun"), ...common, shutdown });
const ended = z.object({ event: z.literal("ended"), ...common, shutdown, result });
const back = ended.extend({ event: z.literal("back"), rebooted: z.boolean(), ready: z.boolean() });
const other = z.object({ event: z.enum(["unclean", "test"]), ...common });

const keptNotice = z.object({
  /** Of the boot in which it happened. */
  bootId: z.string(),
  notice: z.discriminatedUnion("event", [begun, ended, back, other]),
  /** The tries that failed, and may have reached the receiver all the same. */
  doubtfulTries: z.number().optional(),
});

export const noticesFile = z.object({
  /** The shutdown or drill that the node has not been said to be back from, and the last notice of it. */
  open: z
    .object({ bootId: z.string(), startMs: z.number(), told: z.discriminatedUnion("event", [begun, ended]) })
    .optional(),
  /** The boot that has told of an unclean end of the one before it. */
  uncleanToldIn: z.string().optional(),
  /** In the order of the targets. `key` is a hash, by which a target is known again in another position. */
  outboxes: z.array(z.object({ key: z.string(), waiting: z.array(keptNotice) })),
});

export type SomeNames = Readonly<z.output<typeof someNames>>;
export type BegunNotice = Readonly<z.output<typeof begun>>;
export type EndedNotice = Readonly<z.output<typeof ended>>;
export type BackNotice = Readonly<z.output<typeof back>>;
export type KeptNotice = Readonly<z.output<typeof keptNotice>>;
export type Notice = KeptNotice["notice"];
export type KeptNotices = Readonly<z.output<typeof noticesFile>>;
