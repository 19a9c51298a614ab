import { describeError } from "../base/errors.ts";
import type { ShutdownRecord } from "../model/formats.ts";
import type { Ports } from "../model/ports.ts";
import type { Taint } from "../plan/taints.ts";
import { printable } from "../text/printable.ts";
import type { Run } from "./context.ts";

const LEASE_INTERVAL_MS = 10_000;
/** How long after the deadline systemd starts to look whether the host has stayed up. */
const RECOVERY_DELAY_MS = 10_000;

/** Stops the kubelet, with systemd standing by to start it again. Throws if it will not stop. */
export async function stopKubelet(
  { ports, recorder, ended }: Run,
  { deadlineMs, trigger, drill }: ShutdownRecord,
): Promise<void> {
  const { kubelet, clock } = ports;
  // A system that is stopping starts no timer, and does not stay up.
  if (trigger === "bypassed-logind") return kubelet.stop(ended);
  const afterMs = Math.max(0, deadlineMs - clock.nowMs()) + (drill?.holdMs ?? 0) + RECOVERY_DELAY_MS;
  if (drill) {
    // A drill is in no hurry, and is not worth a node that nothing would give its kubelet back.
    await kubelet.scheduleRecovery(afterMs);
    return ended.aborted ? undefined : kubelet.stop(ended);
  }
  await Promise.all([
    kubelet.stop(ended),
    kubelet
      .scheduleRecovery(afterMs)
      .catch((error: unknown) => recorder.problem("recovery timer", describeError(error))),
  ]);
}

/** After a long shutdown the timer is overdue, and would start the kubelet under a write that needs it stopped. */
export async function holdRecoveryBack({ kubelet }: Ports, forMs: number): Promise<void> {
  if (await kubelet.isRecoveryScheduled()) await kubelet.scheduleRecovery(forMs + RECOVERY_DELAY_MS);
}

/** Stops the kubelet again if something, such as configuration management, has started it. Throws if it will not stop. */
export async function mendFence({ ports, recorder, ended }: Run): Promise<void> {
  // Without an answer the pods are stopped all the same; their statuses have a check of their own.
  const stopped = await ports.kubelet.state().then(
    (state) => state.stopped,
    () => true,
  );
  if (stopped) return;
  recorder.problem("fence", "something started the kubelet in mid-shutdown; it may have restarted containers");
  await ports.kubelet.stop(ended);
}

/** Tells the cluster. Waits briefly for the cordon, so that replacements are not scheduled back onto this node. */
export async function closeNode(run: Run): Promise<void> {
  const { nodeApi, settings } = run.ports;
  const cordoned = run.write("cordon", (signal) => nodeApi.cordon(signal));
  // One after the other: each of these writes would void the resourceVersion of the cordon.
  const marked = cordoned.then(async () => {
    await addTaints(
      run,
      settings.taints.filter(({ effect }) => effect !== "NoExecute"),
    );
    await run.write("node condition", (signal) => nodeApi.setShutdownCondition(signal));
  });
  void run.writes.track(marked);
  void keepLease(run.ports, run.ended);
  run.emit({ type: "Normal", ...announcementOf(run) });
  await run.writes.briefly(cordoned);
}

function announcementOf({ drill }: Run): { reason: string; message: string } {
  if (!drill) return { reason: "Shutdown", message: "Shutdown manager detected shutdown event" };
  const why = drill.reason === undefined ? "" : ` Reason: ${printable(drill.reason)}`;
  return { reason: "ShutdownDrill", message: `The node rehearses a shutdown, and stays up.${why}` };
}

export async function addTaints(run: Run, taints: readonly Taint[]): Promise<void> {
  if (taints.length > 0) await run.write("taints", (signal) => run.ports.nodeApi.addTaints(taints, signal));
}

/** Without a heartbeat the controller would declare the node unreachable while its pods are still stopping. */
export async function keepLease(ports: Ports, ended: AbortSignal): Promise<void> {
  while (!ended.aborted) {
    await ports.nodeApi.renewLease(ended).catch((error: unknown) => {
      if (!ended.aborted) ports.log.warn({ error: describeError(error) }, "The node's lease was not renewed");
    });
    await ports.clock.sleep(LEASE_INTERVAL_MS, ended);
  }
}
