import { expect, test } from "vitest";
import { makePod } from "../support/pods.ts";
import { backendOf, webhookOf } from "../support/webhooks.ts";
import { bearer, findingOf, refused } from "./fakes.ts";

const denying =
  (resource) =>
  ({ body }) =>
    body?.spec?.resourceAttributes?.resource === resource ? { status: { allowed: false } } : undefined;
const telling = (troubles) => ({ agent: { troubles: async () => troubles } });
const JOB = makePod("j", { owner: { kind: "Job", uid: "j", name: "j" } });
const withJob = (answer) => ({ pods: [JOB], answer: ({ path }) => (path.includes("/jobs/") ? answer() : undefined) });
const serving = (fields) => ({ pods: [backendOf("guard", fields)], webhooks: [webhookOf("guard", ["creation"])] });

test.each([
  ["config", "fail", { probes: { configFault: "config.yaml:1: wrong" } }, /config\.yaml:1: wrong[^]*systemctl reload/],
  ["config", "fail", telling({ configFault: "earlier" }), /when it last read it: earlier/],
  ["config", "fail", { probes: { configFault: "wrong", pod: {} } }, /helm upgrade/],
  [
    "return",
    "fail",
    telling({ stuckReturn: { step: "uncordon", answer: "no", fix: "Do this." } }),
    /cannot uncordon.*no.*Do this/,
  ],
  ["return", "skip", telling(undefined), /does not answer/],
  ["stale-marks", "skip", telling({ isReturning: true }), /still putting the node back/],
  [
    "reader-role",
    "warn",
    { answer: denying("leases"), credentials: bearer({ sub: "system:node:n" }) },
    /other nodes[^]*kubectl apply -f \S+cluster-reader/,
  ],
  [
    "reader-role",
    "warn",
    { answer: denying("jobs"), credentials: bearer({ sub: "own" }) },
    /--resource=jobs\.batch[^]*--user=own/,
  ],
  ["webhooks", "skip", { webhooks: undefined }, /reader-role/],
  ["webhooks", "pass", serving({}), /default\/guard/],
  ["webhooks", "warn", serving({ restartInPlace: false }), /default\/guard serves the webhook guard/],
  ["bare-pods", "pass", serving({ owner: undefined }), /Every pod/],
  ["bare-pods", "pass", withJob(() => ({ spec: {} })), /Every pod/],
  [
    "bare-pods",
    "warn",
    withJob(() => ({ spec: { backoffLimit: 0 } })),
    /fail the Job of default\/j for good[^]*DisruptionTarget/,
  ],
  ["bare-pods", "warn", withJob(() => Promise.reject(refused(403))), /not allowed to read[^]*reader-role/],
])("%s gives %s: case %#", async (id, result, changes, text) => {
  const finding = await findingOf(id, changes);
  expect([finding.result, `${finding.message} ${finding.fix}`]).toEqual([result, expect.stringMatching(text)]);
});
