import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { parseSettings } from "../../../src/config/load.ts";
import { planShutdown } from "../../../src/plan/plan.ts";
import { renderPlan } from "../../../src/report/plan/render.ts";
import { viewOfPlan } from "../../../src/report/plan/view.ts";
import { createStyle } from "../../../src/text/style.ts";
import { makePod, ownedBy, settingsOf, SITE } from "../support/pods.ts";

const viewOf = (pods, settings = settingsOf()) => viewOfPlan(planShutdown(pods, settings, SITE, Infinity), undefined);
const linesOf = (view) => renderPlan(view, createStyle(false, 80));
const tiersOf = ({ stages }) =>
  Object.fromEntries(stages.flatMap(({ tier, pods }) => pods.map(({ name }) => [name, tier])));
const pastedRules = (view) => /^ {2}rules:\n( {2}.*\n)+/m.exec(`${linesOf(view).join("\n")}\n`)?.[0] ?? "";
const afterPasting = (pods) => viewOf(pods, parseSettings(Buffer.from(pastedRules(viewOf(pods))), "config.yaml"));

const san = (name, labels, fields = {}) =>
  makePod(name, { ...ownedBy("ReplicaSet", name), labels, hostPaths: ["/etc/iscsi"], ...fields });
const router = makePod("router", {
  ...ownedBy("DaemonSet"),
  namespace: "no",
  labels: { "k8s-app": "router", "controller-revision-hash": "5d4", "pod-template-generation": "2" },
  hostNetwork: true,
});

test("the printed rules move the pods, and no others, and the hints go", () => {
  const pods = [san("san", { app: "san", "pod-template-hash": "6c9f7" }), router, makePod("web")];
  expect(linesOf(viewOf(pods)).join("\n").split("\n\n").at(-1)).toBe(
    `Hint: default/san stops with the workloads, but looks like storage: it mounts
/etc/iscsi.
Hint: no/router stops with the workloads, but looks like network: it is on the
host network, has "router" in its name and belongs to a DaemonSet.
If other pods need such a pod to stop cleanly, add its rule to the
configuration:
  rules:
    - namespace: default
      selector: app=san
      tier: storage
    - namespace: "no"
      selector: k8s-app=router
      tier: network`,
  );
  const after = afterPasting(pods);
  expect([tiersOf(after), after.hints]).toEqual([{ san: "storage", router: "network", web: "workloads" }, []]);
});

test.each([
  ["a rule", {}, { rules: [{ selector: "app=san", tier: "workloads" }] }],
  ["its annotation", { tierAnnotation: "workloads" }, {}],
])("a pod that %s keeps with the workloads gets no hint", (_, fields, file) => {
  expect(viewOf([san("san", { app: "san" }, fields)], settingsOf(file)).hints).toEqual([]);
});

test("replicas share a hint, even across a rollout, and so do those of an owner that has no label", () => {
  const { hints } = viewOf([
    san("old", { app: "san", "pod-template-hash": "1" }),
    san("new", { app: "san", "pod-template-hash": "2" }),
    ...["set-0", "set-1"].map((name) => san(name, { slot: name }, ownedBy("StatefulSet"))),
  ]);
  expect(hints.map(({ pods, rule }) => [pods, rule?.selector])).toEqual([
    [["default/new", "default/old"], "app=san"],
    [["default/set-0", "default/set-1"], undefined],
  ]);
});

test.each([
  ["app=san", { app: "san", team: "a" }, {}],
  ["app=san,role=target", { app: "san", role: "target", "helm.sh/chart": "san-1.2" }, { app: "san", role: "ui" }],
  ["acme.io/role=target", { "acme.io/role": "target", "app.kubernetes.io/version": "1.2" }, {}],
  [undefined, { app: "san" }, { app: "san" }],
  [undefined, { "statefulset.kubernetes.io/pod-name": "san-0", "apps.kubernetes.io/pod-index": "0" }, {}],
  [undefined, { "app.kubernetes.io/managed-by": "Helm" }, {}],
])("the selector is %j for %j beside %j", (selector, labels, neighbour) => {
  const view = viewOf([san("san", labels), makePod("web", { labels: neighbour })]);
  expect(view.hints[0].rule?.selector).toBe(selector);
  if (!selector) expect(parse(linesOf(view).at(-1))).toEqual({ "kubelet-shutdown-agent/tier": "storage" });
});

test("whatever a pod's text, it stays text, and a printed rule moves the pods of its hint", () => {
  const text = fc.constantFrom("app", "a", "1", "null", "on", "", "a,b", "a: b", "#", "x\n  tier: etcd", "\x1b[2J");
  const anyPod = fc.record({ namespace: text, labels: fc.dictionary(text, text, { maxKeys: 2 }), tail: text });
  const holds = fc.property(fc.array(anyPod, { minLength: 1, maxLength: 3 }), (rows) => {
    const pods = rows.map(({ labels, namespace, tail }, at) =>
      san(`p${at}${tail}`, labels, { namespace, hostPaths: [`/etc/iscsi/${tail}`] }),
    );
    const view = viewOf(pods);
    expect(linesOf(view).filter((line) => /\p{Cc}/u.test(line))).toEqual([]);
    const unruled = view.hints.filter(({ rule }) => !rule).flatMap((hint) => hint.pods);
    expect(unruled).toEqual(expect.arrayContaining(afterPasting(pods).hints.flatMap((hint) => hint.pods)));
  });
  fc.assert(holds, { seed: 3, numRuns: 200 });
});

test("the manual shows a hint as it is printed", () => {
  const view = viewOf([san("target-0", { app: "target" }, { namespace: "san" })]);
  const page = readFileSync("docs/plan.md", "utf8");
  expect(page).toContain(linesOf(view).join("\n").split("\n\n").at(-1));
  expect(JSON.parse(/```json\n([^]*?)```/.exec(page)[1]).hints).toEqual(view.hints);
});

test("the view of an agent that knows no hints is still shown", () => {
  const view = viewOf([makePod("web")]);
  const stages = view.stages.map((stage) => ({ ...stage, part: undefined }));
  expect(linesOf({ ...view, stages, hints: undefined, advice: undefined })).toEqual(linesOf(view));
});
