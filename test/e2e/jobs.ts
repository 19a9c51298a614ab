import { expect } from "vitest";
import { job } from "../lab/workloads.ts";

/** One Job for each restartPolicy, with the default backoffLimit. Their containers exit 0 on SIGTERM. */
export function interruptibleJobs(spec = {}) {
  return Object.entries({ never: "Never", "on-failure": "OnFailure" }).map(([name, restartPolicy]) => {
    const object = job(name, { restartPolicy, ...spec });
    return { ...object, spec: { template: object.spec.template } };
  });
}

export async function expectJobsRunAgain(s, controlPlane, namespace, sinceMs) {
  for (const name of ["never", "on-failure"]) {
    await s.startOf(name, sinceMs, 120_000);
    const { status } = await controlPlane.get(`/apis/batch/v1/namespaces/${namespace}/jobs/${name}`);
    expect([name, status.succeeded]).toEqual([name, undefined]);
  }
}
