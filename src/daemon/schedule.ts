import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../base/clock.ts";
import { warnOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { ScheduledShutdown } from "../model/status.ts";

/** logind signals a change only from systemd 257 on, and a bare `shutdown` is due in a minute. */
const INTERVAL_MS = 5000;

export interface ScheduleSources {
  readonly clock: Clock;
  readonly log: Log;
  read(): Promise<ScheduledShutdown | undefined>;
  /** A question that logind leaves unanswered drops the bus, which a shutdown or a drill needs. */
  mayAsk(): boolean;
  onChange(scheduled: ScheduledShutdown | undefined): void;
}

/** Follows the shutdown that is scheduled, until `stop`. Never rejects: while it cannot be read, the last one stands. */
export async function followSchedule(sources: ScheduleSources, stop: AbortSignal): Promise<void> {
  const { clock, log } = sources;
  let known: ScheduledShutdown | undefined;
  let isFailing = false;
  const read = async (): Promise<ScheduledShutdown | undefined> => {
    try {
      const answer = await sources.read();
      isFailing = false;
      return answer;
    } catch (error) {
      if (!isFailing) warnOf(log, "Cannot see whether a shutdown is scheduled; one would be handled as usual")(error);
      isFailing = true;
      return known;
    }
  };
  for (; !stop.aborted; await clock.sleep(INTERVAL_MS, stop)) {
    const answer = sources.mayAsk() ? await read() : known;
    // logind keeps the time of one that has begun, also if that is called off.
    const next = answer && Date.parse(answer.at) > clock.wallTime().getTime() ? answer : undefined;
    if (!isDeepStrictEqual(next, known)) sources.onChange((known = next));
  }
}
