import { Refusal, warnOf } from "../base/errors.ts";
import { retry } from "../base/retry.ts";
import type { ClusterEvent, NodeApi, Ports } from "../model/ports.ts";
import type { Report } from "../model/report.ts";
import { reportId, wasKilled } from "../model/summary.ts";
import { podName } from "../plan/pod.ts";
import { writePauseMs } from "../shutdown/api-writes.ts";
import { counted, utcTime } from "../text/words.ts";

/** What events.k8s.io allows. Pod names are ASCII. */
const LONGEST_MESSAGE = 1024;
/** An API server that has only just started forbids what it will soon allow. */
const MOST_REFUSALS = 10;

type Warning = Omit<ClusterEvent, "type">;

/** The node's Warning Events. Nothing waits for them. */
export class ClusterWarnings {
  readonly #ports: Pick<Ports, "clock" | "log" | "settings"> & { readonly nodeApi: Pick<NodeApi, "emit"> };
  readonly #stop: AbortSignal;

  constructor(
    ports: Pick<Ports, "clock" | "log" | "settings"> & { readonly nodeApi: Pick<NodeApi, "emit"> },
    stop: AbortSignal,
  ) {
    this.#ports = ports;
    this.#stop = stop;
  }

  /** Tries for as long as the API is away. Never rejects: false if the agent stopped before there was a final answer. */
  async post(warning: Warning): Promise<boolean> {
    const { clock, log, nodeApi, settings } = this.#ports;
    if (settings.observeOnly) return true;
    let refusals = 0;
    const patience = {
      signal: this.#stop,
      pauseMs: writePauseMs,
      isFinal: (error: unknown) => error instanceof Refusal && ++refusals >= MOST_REFUSALS,
    };
    // The stop ends only the retries. A shutdown that bypasses logind begins with it.
    const emit = (): Promise<void> => nodeApi.emit({ type: "Warning", ...warning }, new AbortController().signal);
    try {
      await retry(clock, patience, emit);
    } catch (error) {
      if (this.#stop.aborted) return false;
      warnOf(log, `The Event ${warning.reason} was refused`)(error);
    }
    return true;
  }

  /** As `post`, if the report has killed pods. */
  async postKilled(report: Report, when: "at its end" | "after the boot"): Promise<boolean> {
    const names = report.pods.filter(wasKilled).map(podName);
    if (names.length === 0) return true;
    const drill = report.trigger === "drill";
    const run = when === "after the boot" ? "Before this boot, the shutdown" : drill ? "The drill" : "The shutdown";
    const sentence = (shown: number): string => {
      const more = shown < names.length ? ` and ${names.length - shown} more` : "";
      return (
        `${run} of ${utcTime(Date.parse(report.startedAt))} killed ${counted(names.length, "pod")} that did not stop in time: ` +
        `${names.slice(0, shown).join(", ")}${more}. For the details, run on the node: kubelet-shutdown-agent report ${reportId(report)}`
      );
    };
    let shown = names.length;
    while (shown > 1 && sentence(shown).length > LONGEST_MESSAGE) shown--;
    return this.post({ reason: "PodsKilled", message: sentence(shown), drill });
  }
}
