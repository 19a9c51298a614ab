import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ownPod } from "../../../src/host/own-pod.ts";
import { findingOf } from "./fakes.ts";

const NO_UNIT = { ActiveState: "inactive", LoadState: "not-found", UnitFileState: "" };
const inPod = (id, changes = {}) => findingOf(id, { unit: NO_UNIT, ...changes, probes: { pod: ownPod() } });

beforeEach(() => {
  for (const [name, value] of Object.entries({ UID: "uid", NAMESPACE: "kube-system", NAME: "agent-x" }))
    vi.stubEnv(`KSA_POD_${name}`, value);
});
afterEach(() => vi.unstubAllEnvs());

test.each([
  ["lock", {}, "pass", undefined],
  ["lock", { unit: {} }, "fail", "apt remove kubelet-shutdown-agent"],
  ["lock", { logind: { isLocked: async () => false } }, "fail", "kubectl --namespace=kube-system logs agent-x"],
  ["lock", { agent: { answers: async () => false } }, "fail", "logs agent-x"],
  ["lock", { config: { observeOnly: true } }, "warn", "  config:\n    observeOnly: false"],
  ["logind-limit", { limitMs: 5000, config: { shutdownGracePeriod: "5m" } }, "fail", "delete pod agent-x"],
  ["lock", { agent: { troubles: async () => ({ deputyFault: "no room" }) } }, "warn", "deputy.enabled"],
  ["bypass", { version: 249 }, "fail", "logs agent-x"],
  ["bypass", { version: 255 }, "warn", "logs agent-x"],
  ["bypass", { version: 249, unit: {} }, "pass", undefined],
  ["bypass", { version: 249, unit: { After: [] } }, "fail", "Before=kubelet-shutdown-agent-brake.service"],
  ["api-route", { route: { isLocal: true } }, "skip", undefined],
  ["api-route", { credentials: { server: "https://kubernetes.default.svc" } }, "fail", "the chart's value apiServer"],
])("%s with %j is a %s, whose fix suits a pod", async (id, changes, result, fix) => {
  const finding = await inPod(id, changes);
  expect([finding.result, finding.fix]).toEqual([result, fix && expect.stringContaining(fix)]);
});

test("an agent that has its lock but is slow to answer is not called unarmed", async () => {
  expect((await inPod("lock", { agent: { answers: async () => false } })).message).toContain("does not answer");
});
