/** What a hook is told. Operators' scripts depend on every name here. */
import type { ShutdownRecord } from "../model/formats.ts";
import type { HookRun } from "../model/hook-runs.ts";
import type { Report } from "../model/report.ts";
import { reportId, wasKilled } from "../model/summary.ts";
import type { Hook } from "../plan/hooks.ts";

/** How the shutdown stands. The outcome is known only once it is over. */
export interface Standing extends Pick<Report, "pods" | "volumes"> {
  readonly outcome?: Report["outcome"] | undefined;
  readonly rebooted?: boolean;
}

export function runIdOf(record: ShutdownRecord, name: string): string {
  return `${name}-${reportId(record)}`;
}

export function runOf(hook: Hook, node: string, record: ShutdownRecord, standing: Standing): HookRun {
  const { trigger, startedAt, declared, drill } = record;
  const facts = {
    hook: hook.name,
    when: hook.when,
    timeoutMs: hook.timeoutMs,
    node,
    id: reportId(record),
    startedAt,
    trigger,
    drill: drill !== undefined,
    cluster: declared?.cluster === true,
    reason: (drill ?? declared)?.reason ?? null,
    outcome: standing.outcome ?? null,
    rebooted: standing.rebooted === true,
    pods: standing.pods.map((pod) => ({
      namespace: pod.namespace,
      name: pod.name,
      result: pod.result,
      killed: wasKilled(pod),
    })),
    volumes: (standing.volumes ?? []).map(({ name, result }) => ({ name, result })),
  };
  return {
    id: runIdOf(record, hook.name),
    command: hook.command,
    input: `${JSON.stringify(facts)}\n`,
    environment: { SHUTDOWN_NODE: node, SHUTDOWN_DRILL: String(facts.drill), SHUTDOWN_CLUSTER: String(facts.cluster) },
    timeoutMs: hook.timeoutMs,
  };
}
