/** The steps of `poweroff`. None that only prepares may keep the host up, by failing or by hanging. */
import { type Clock, resultWithin } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import type { Power, PowerAction } from "./power.ts";

/** For all that comes before the request. */
const PREPARATION_MS = 1000;
/** A healthy agent may let go at the very end of its time. */
const OVERDUE_MS = 1000;
const DRY_RUN_PATIENCE_MS = 10_000;
const WATCH_INTERVAL_MS = 1000;

export interface Order {
  readonly action: PowerAction;
  readonly withinMs: number | undefined;
  /** On the clock. `withinMs` counts from here. */
  readonly givenAtMs: number;
}

export interface Means {
  readonly clock: Clock;
  readonly power: Power;
  /** Leaves the flags for the agent. */
  declare(): void;
  retract(): void;
  /** Says what will happen to the pods, if that can be found out within the time given. */
  foretell(patienceMs: number): Promise<void>;
  warn(problem: string): void;
}

export type Outcome = "begun" | "already-under-way" | "dry-run" | "failed";

/** Never rejects. */
export async function takeDown(order: Order, means: Means): Promise<Outcome> {
  const { clock, power } = means;
  const preparedByMs = clock.nowMs() + Math.min(PREPARATION_MS, (order.withinMs ?? Infinity) / 10);
  // The agent has made its plan by now, and a declaration that it has yet to read must not be replaced.
  if (await resultWithin(clock, PREPARATION_MS / 2, isUnderWay(power))) {
    await enforce(order, means);
    return "already-under-way";
  }

  const undeclared = "The agent cannot be told the flags, so it will run an ordinary shutdown";
  if (!(await works(means, undeclared, () => means.declare()))) await retract(means);
  const patienceMs = Math.max(0, preparedByMs - clock.nowMs());
  await resultWithin(clock, patienceMs, foretell(means, patienceMs));

  if (await askLogind(order, means)) {
    await enforce(order, means);
    return "begun";
  }
  if (await startTarget(order.action, means)) return "begun";
  await retract(means);
  return "failed";
}

/** As `takeDown`, but it only reads. Never rejects. */
export async function rehearse(means: Means): Promise<Outcome> {
  if (await isUnderWay(means.power)) return "already-under-way";
  await foretell(means, DRY_RUN_PATIENCE_MS);
  return "dry-run";
}

function foretell(means: Means, patienceMs: number): Promise<boolean> {
  return works(means, "No plan to show", () => means.foretell(patienceMs));
}

async function works(means: Means, otherwise: string, step: () => Promise<void> | void): Promise<boolean> {
  try {
    await step();
    return true;
  } catch (error) {
    means.warn(`${otherwise}: ${describeError(error)}`);
    return false;
  }
}

function isUnderWay(power: Power): Promise<boolean> {
  return power.state().then(
    (state) => state !== "up",
    () => false,
  );
}

/** Left behind, a declaration would be taken for that of the next shutdown. */
function retract(means: Means): Promise<boolean> {
  return works(means, "poweroff.yaml was not removed, so a shutdown in the next 2 minutes may use its options", () =>
    means.retract(),
  );
}

/** A request that failed may have arrived all the same, or met another. Starting the target would cut that one short. */
function askLogind({ action }: Order, means: Means): Promise<boolean> {
  return works(means, "logind did not take the request, so systemd is asked directly", () =>
    means.power.askLogind(action).catch(async (error: unknown) => {
      // logind says the same of a suspend, so its words count only if the state is not known.
      const state = await means.power.state().catch(() => undefined);
      if (state === undefined ? !/in progress/i.test(describeError(error)) : state === "up") throw error;
    }),
  );
}

function startTarget(action: PowerAction, means: Means): Promise<boolean> {
  return works(means, `systemd did not start ${action}.target`, () => means.power.startTarget(action));
}

/** The agent keeps the deadline by itself. This is for one that hangs, and for the locks of other programs. */
async function enforce({ action, withinMs, givenAtMs }: Order, means: Means): Promise<void> {
  if (withinMs === undefined) return;
  const deadlineMs = givenAtMs + withinMs + OVERDUE_MS;
  const { clock, power } = means;
  const isDelayed = async (): Promise<boolean> => (await power.state().catch(() => undefined)) === "announced";
  try {
    return await power.setDeadline(action, deadlineMs - clock.nowMs());
  } catch (error) {
    if (!(await isDelayed())) return;
    means.warn(`systemd cannot enforce --within, so this command keeps running to do that: ${describeError(error)}`);
  }
  while (clock.nowMs() < deadlineMs) {
    await clock.sleep(Math.min(WATCH_INTERVAL_MS, deadlineMs - clock.nowMs()));
    if (!(await isDelayed())) return;
  }
  await startTarget(action, means);
}
