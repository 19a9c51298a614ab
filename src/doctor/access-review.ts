import { fieldsOf } from "../base/untrusted.ts";
import type { Api } from "../kube/client.ts";

/** Whether authorization lets these credentials do it. Admission may still refuse a write. */
export async function isAllowed(api: Api, resourceAttributes: object, signal: AbortSignal): Promise<boolean> {
  const body = { apiVersion: "authorization.k8s.io/v1", kind: "SelfSubjectAccessReview", spec: { resourceAttributes } };
  const path = `/apis/${body.apiVersion}/selfsubjectaccessreviews`;
  const answer = await api.request({ method: "POST", path, body, signal }).catch((cause: unknown) => {
    throw new Error("the access review failed", { cause });
  });
  return fieldsOf(answer, "status")["allowed"] === true;
}
