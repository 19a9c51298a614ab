import { endsBy } from "../../base/clock.ts";
import { warnOf } from "../../base/errors.ts";
import type { BeforeKubeletContext, ReturnContext } from "../return-context.ts";

/** From now on no process resumes that shutdown. */
export function markRecordOver({ keeper, record }: BeforeKubeletContext): void {
  if (!record.over) keeper.amend({ over: true });
}

export function noteKubeletStarted({ keeper }: ReturnContext): void {
  if (keeper.current?.stoppedKubelet) keeper.amend({ stoppedKubelet: false });
}

export async function clearRecord({ ports, keeper, cutShort }: ReturnContext, untilMs: number): Promise<void> {
  if (!keeper.current) return;
  const cleared = keeper.clear().catch(warnOf(ports.log, "The saved state of the last shutdown was not removed"));
  await endsBy(ports.clock, untilMs, cleared, cutShort);
  ports.log.info({}, "The node is back in service");
}
