import { budgetMs } from "../plan/budget.ts";
import { type Plan, planShutdown } from "../plan/plan.ts";
import { Recorder } from "../report/recorder.ts";
import type { Report, Trigger } from "../report/report.ts";
import type { ShutdownRecord } from "../state/formats.ts";
import { SHORT_CAP_MS } from "./api-writes.ts";
import { endsBy, endsWithin } from "./clock.ts";
import { describeError } from "./errors.ts";
import { closeNode, stopKubelet } from "./fence.ts";
import { inventoryFromApi, takeInventory } from "./inventory.ts";
import type { World } from "./ports.ts";
import { Run } from "./run.ts";
import { Tiers } from "./tiers.ts";

/** The end of the window that is kept for the report and the release. */
const RELEASE_MS = 300;
/** The share of the window that the runtime may take to list its pods. */
const INVENTORY_SHARE = 1 / 4;

export function newRecord(
  { site, clock, settings }: World,
  trigger: Trigger,
  startMs: number,
  limitMs: number,
): ShutdownRecord {
  return {
    bootId: site.bootId,
    trigger,
    startedAt: new Date(clock.wallTime().getTime() - (clock.nowMs() - startMs)).toISOString(),
    startMs,
    deadlineMs: startMs + Math.min(budgetMs(settings), limitMs),
    stoppedKubelet: false,
    released: false,
    missed: [],
  };
}

/**
 * One shutdown, from the fence to the report. Never rejects, and ends by the record's deadline whatever
 * hangs. Returns the record as it then stands, for the return: the copy on disk may be missing.
 */
export async function runShutdown(
  world: World,
  first: ShutdownRecord,
  cancelled: AbortSignal,
): Promise<{ record: ShutdownRecord; report: Report }> {
  const { clock, store, settings, log } = world;
  const recorder = new Recorder(world, first);
  const run = new Run(world, recorder);
  const failed =
    (step: string) =>
    (error: unknown): void =>
      recorder.problem(step, describeError(error));
  let record = first;
  const save = (changes: Partial<ShutdownRecord>): Promise<void> => {
    record = { ...record, ...changes };
    return settings.observeOnly ? Promise.resolve() : store.writeShutdown(record).catch(failed("state"));
  };

  const work = settings.observeOnly ? makePlan(run, first) : takeOver(run, first, save, cancelled);
  if (!(await endsBy(clock, first.deadlineMs - RELEASE_MS, work.catch(failed("shutdown"))))) {
    recorder.problem("deadline", "time ran out before the work was done");
  }
  await run.end();

  const saved = save({ released: true, missed: run.missedStatuses() });
  const report = recorder.finish(cancelled.aborted);
  const reported = store
    .writeReport(report)
    .catch((error: unknown) => log.error({ error: describeError(error) }, "The report was not written"));
  await endsBy(clock, Math.min(first.deadlineMs, clock.nowMs() + 2 * SHORT_CAP_MS), Promise.all([saved, reported]));

  return { record, report };
}

async function takeOver(
  run: Run,
  record: ShutdownRecord,
  save: (changes: Partial<ShutdownRecord>) => Promise<void>,
  cancelled: AbortSignal,
): Promise<void> {
  const { clock, kubelet } = run.world;
  // A kubelet that an admin had stopped is not the agent's to start again. In doubt, it was running.
  const wasRunning = await kubelet.state().then(
    (state) => !state.stopped || state.startQueued,
    () => true,
  );
  const stoppedKubelet = record.stoppedKubelet || wasRunning;
  void save({ stoppedKubelet });
  if (stoppedKubelet) {
    await stopKubelet(run, record.deadlineMs).catch((cause: unknown) => {
      throw new Error("the kubelet did not stop, so no pod was touched", { cause });
    });
  }
  if (run.ended.aborted || cancelled.aborted) return;

  const [plan] = await Promise.all([makePlan(run, record), closeNode(run)]);
  if (run.ended.aborted || cancelled.aborted) return;
  const lastWriteMs = record.deadlineMs - RELEASE_MS - 50;
  const times = {
    originMs: Math.min(clock.nowMs(), record.startMs + plan.reserveMs / 5),
    lastKillMs: lastWriteMs - plan.reserveMs / 4,
    lastWriteMs,
  };
  await new Tiers(run, plan, times).execute(cancelled);
}

async function makePlan({ world, recorder }: Run, record: ShutdownRecord): Promise<Plan> {
  const windowMs = record.deadlineMs - record.startMs;
  const inventory = takeInventory(world);
  const pods = await endsWithin(world.clock, windowMs * INVENTORY_SHARE, inventory)
    .then((inTime) => (inTime ? inventory : Promise.reject(new Error("the runtime did not list its pods in time"))))
    .catch((error: unknown) => {
      recorder.problem("inventory", describeError(error));
      return inventoryFromApi(world);
    });
  const { settings, site } = world;
  // An observer does not raise logind's limit, so it shows the plan for the limit that it would have set.
  const limitMs = settings.observeOnly && settings.manageLogindLimit ? Infinity : windowMs;
  const plan = planShutdown(pods, settings, site, limitMs);
  recorder.planned(plan);
  return plan;
}
