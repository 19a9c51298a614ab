import { endsBy, endsWithin, resultWithin, retryUntil } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import type { ShutdownRecord } from "../model/formats.ts";
import type { Ports } from "../model/ports.ts";
import type { Report } from "../model/report.ts";
import { narrowPlan } from "../plan/drill.ts";
import { type Plan, planShutdown } from "../plan/plan.ts";
import { SHORT_CAP_MS } from "./api-writes.ts";
import { Run } from "./context.ts";
import { closeNode, stopKubelet } from "./fence.ts";
import { inventoryFromApi, takeInventory, withBegunPods } from "./inventory.ts";
import { keepMissedSaved, missedSoFar } from "./missed-statuses.ts";
import type { PreStopsUnderWay } from "./progress.ts";
import type { RecordKeeper } from "./record.ts";
import { Recorder } from "./recorder.ts";
import { Tiers } from "./tiers.ts";

/** The end of the window that is kept for the report and the release. */
const RELEASE_MS = 300;
/** The share of the time left that the runtime may take to list its pods. */
const INVENTORY_SHARE = 1 / 4;
const DRAFT_INTERVAL_MS = 1000;

/** What passes from one run to the next within a process. */
export interface CarryOver {
  readonly keeper: RecordKeeper;
  readonly preStops: PreStopsUnderWay;
}

type Save = (changes: Partial<ShutdownRecord>) => Promise<void>;

/**
 * One shutdown, from the fence to the report; or the rest of one, if `first` is the keeper's present record. Never
 * rejects, and ends by the record's deadline whatever hangs. `displaced`, which must cancel it too, ends it at once.
 */
export async function runShutdown(
  ports: Ports,
  { keeper, preStops }: CarryOver,
  first: ShutdownRecord,
  cancelled: AbortSignal,
  displaced?: AbortSignal,
): Promise<Report> {
  const { clock, journal, store, settings, log } = ports;
  const resumes = first === keeper.current;
  const begun = resumes || settings.observeOnly ? undefined : keeper.begin(first);
  const earlier = settings.observeOnly ? [] : journal.read();
  const recorder = new Recorder(ports, first, earlier);
  const run = new Run(ports, recorder, earlier, preStops, first.drill);
  if (resumes) recorder.problem("agent", "the agent died in mid-shutdown, and a new process goes on from its journal");

  let saveFailed = false;
  const noteUnsaved = (error: unknown): void => {
    if (!saveFailed)
      recorder.problem("state", `the disk takes no record; the shutdown goes on: ${describeError(error)}`);
    saveFailed = true;
  };
  // A drill can be cancelled, or have a straggler, after a real shutdown has begun a record of its own.
  const ownsRecord = (): boolean =>
    keeper.current?.trigger === first.trigger && keeper.current.startMs === first.startMs;
  const save: Save = async (changes) =>
    settings.observeOnly || !ownsRecord() ? undefined : keeper.update(changes).catch(noteUnsaved);
  begun?.catch(noteUnsaved);
  const markOver = (): void => void save({ over: true });
  if (cancelled.aborted) markOver();
  cancelled.addEventListener("abort", markOver);

  const record = (!settings.observeOnly && keeper.current) || first;
  void keepMissedSaved(run, record.missed, (missed) => save({ missed }));
  void keepDraftSaved(run);
  const work = settings.observeOnly ? makePlan(run, record) : takeOver(run, record, save, cancelled);
  const handled = work.catch((error: unknown) => recorder.problem("shutdown", describeError(error)));
  if (!(await endsBy(clock, first.deadlineMs - RELEASE_MS, handled, displaced)) && !displaced?.aborted) {
    recorder.problem("deadline", "time ran out before the work was done");
  }
  await run.end();

  const report = recorder.finish(cancelled.aborted);
  const capMs = Math.min(first.deadlineMs, clock.nowMs() + 2 * SHORT_CAP_MS);
  const writing = first.drill ? store.writeDraft(recorder.draft()) : store.writeReport(report);
  const reported = writing.catch((error: unknown) =>
    log.error({ error: describeError(error) }, "The report was not written"),
  );
  // A successor that finds the record released writes no report, so the report comes first.
  await endsBy(clock, capMs - RELEASE_MS / 3, reported, displaced);
  await endsBy(clock, capMs, save({ released: true, missed: missedSoFar(run, record.missed) }), displaced);
  return report;
}

/** The power may go, or the agent die for good, before there is a report. A disk that fails is reported elsewhere. */
async function keepDraftSaved({ ports, recorder, ended }: Run): Promise<void> {
  for (let saved = -1; !ended.aborted; await ports.clock.sleep(DRAFT_INTERVAL_MS, ended)) {
    if (recorder.revision === saved) continue;
    saved = recorder.revision;
    await ports.store.writeDraft(recorder.draft()).catch(() => undefined);
  }
}

async function takeOver(run: Run, record: ShutdownRecord, save: Save, cancelled: AbortSignal): Promise<void> {
  const { clock, kubelet } = run.ports;
  if (clock.nowMs() >= record.deadlineMs - RELEASE_MS)
    throw new Error("the deadline had passed, so nothing more was done");
  const watching = catchUp(run);
  // A kubelet that an admin had stopped is not the agent's to start again. In doubt, it was running.
  const wasRunning = await kubelet.state().then(
    (state) => !state.stopped || state.startQueued,
    () => true,
  );
  if (run.ended.aborted || cancelled.aborted) return;
  if (record.stoppedKubelet || wasRunning) {
    void save({ stoppedKubelet: true });
    await stopKubelet(run, record).catch((cause: unknown) => {
      throw new Error("the kubelet did not stop, so no pod was touched", { cause });
    });
  }
  if (run.ended.aborted || cancelled.aborted) return;

  const [plan] = await Promise.all([watching.then(() => makePlan(run, record)), closeNode(run)]);
  if (run.ended.aborted || cancelled.aborted) return;
  const lastWriteMs = record.deadlineMs - RELEASE_MS - 50;
  const times = {
    originMs: Math.min(clock.nowMs(), record.startMs + plan.reserveMs / 5),
    lastKillMs: lastWriteMs - plan.reserveMs / 4,
    lastWriteMs,
  };
  await new Tiers(run, plan, times).execute(cancelled);
}

/** The watch may be silent, backing off, or in a process that has only just started. */
function catchUp({ ports }: Run): Promise<unknown> {
  return endsWithin(ports.clock, SHORT_CAP_MS, ports.podWatch.restart());
}

async function makePlan(
  { ports, recorder, progress, ended, drill, takes }: Run,
  record: ShutdownRecord,
): Promise<Plan> {
  const { clock } = ports;
  const windowMs = record.deadlineMs - record.startMs;
  const patienceMs = (record.deadlineMs - clock.nowMs()) * INVENTORY_SHARE;
  const inventory = retryUntil(clock, clock.nowMs() + patienceMs, ended, () => takeInventory(ports));
  const pods = await resultWithin(clock, patienceMs, inventory)
    .then((listed) => listed ?? Promise.reject(new Error("the runtime did not list its pods in time")))
    .catch((error: unknown) => {
      recorder.problem("inventory", describeError(error));
      return inventoryFromApi(ports);
    });
  const { settings, site } = ports;
  // An observer does not raise logind's limit, so it shows the plan for the limit that it would have set.
  const limitMs = settings.observeOnly && settings.manageLogindLimit ? Infinity : windowMs;
  const whole = planShutdown(withBegunPods(pods, progress.pods()), settings, site, limitMs);
  const plan = drill ? narrowPlan(whole, drill.through, takes) : whole;
  recorder.planned(plan);
  return plan;
}
