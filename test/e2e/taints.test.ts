import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { findConflict, parseTaint } from "../../src/plan/taints.ts";
import { lastReport } from "../lab/agent.ts";
import { embedded, kubeconfigText } from "../lab/pki.ts";
import { waitFor } from "../lab/shell.ts";
import { container, pod } from "../lab/workloads.ts";
import { INVALID_TAINTS, taintLike, VALID_TAINTS } from "../unit/plan/taint-cases.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const KUBECONFIG = "/etc/kubelet-shutdown-agent/kubeconfig";

/** The identity that docs/taints.md describes. */
async function grantTainting(s) {
  const user = await s.controlPlane.ca.issue("agent", "/CN=kubelet-shutdown-agent");
  s.node.write(KUBECONFIG, kubeconfigText(s.controlPlane.server, s.controlPlane.ca, embedded(user)));
  const [, manifest] = /```yaml\n(apiVersion: rbac[^]*?)```/.exec(readFileSync("docs/taints.md", "utf8"));
  await s.controlPlane.kubectl(["apply", "-f", "-"], manifest);
}

const exampleTaints = (node) =>
  (node.spec.taints ?? [])
    .filter(({ key }) => key.startsWith("example.com/"))
    .map(({ key, value = "", effect }) => `${key.slice(12)}=${value}:${effect}`)
    .sort();

test("the parser agrees with kubectl", async () => {
  const s = await beginScenario();
  const existing = ["NoSchedule", "NoExecute"].flatMap((effect) =>
    ["k", "a.b/k"].map((key) => ({ key, value: "old", effect })),
  );
  await s.create({
    apiVersion: "v1",
    kind: "Node",
    metadata: { name: "paper" },
    spec: { unschedulable: true, taints: existing },
  });
  s.afterwards(() => s.kubectl("delete", "node", "paper"));
  const own = (taints = []) =>
    taints
      .filter(({ key }) => !key.startsWith("node.kubernetes.io/"))
      .map(({ key, value = "", effect }) => `${key}=${value}:${effect}`)
      .sort();

  async function byKubectl(specs) {
    const { status, stdout, stderr } = await s.controlPlane.tryKubectl([
      "taint",
      "node",
      "paper",
      "--overwrite",
      "--dry-run=client",
      "-o",
      "json",
      "--",
      ...specs,
    ]);
    if (status === 0) return own(JSON.parse(stdout).spec.taints);
    return /taint "[^"]*" not found/.test(stderr) ? "nothing to remove" : "invalid";
  }
  function byParser(specs) {
    let changes;
    try {
      changes = specs.map(parseTaint);
    } catch {
      return "invalid";
    }
    if (findConflict(changes)) return "invalid";
    const hits = (change, taint) => change.key === taint.key && [undefined, taint.effect].includes(change.effect);
    if (changes.some((change) => change.action === "remove" && !existing.some((taint) => hits(change, taint))))
      return "nothing to remove";
    return own([
      ...existing.filter((taint) => !changes.some((change) => hits(change, taint))),
      ...changes.filter(({ action }) => action === "add"),
    ]);
  }

  const singles = [
    ...VALID_TAINTS.map(([text]) => text),
    ...INVALID_TAINTS,
    ...fc.sample(taintLike, { seed: 7, numRuns: 120 }),
  ];
  const lists = [
    ["k=1:NoSchedule", "k=2:NoSchedule"],
    ["k=1:NoSchedule", "k=2:NoExecute"],
    ["k=1:NoSchedule", "k:NoSchedule-"],
    ["k=1:NoSchedule", "k:NoExecute-"],
    ["k=1:NoSchedule", "k-"],
  ];
  for (const specs of [...singles.map((text) => [text]), ...lists]) {
    expect([specs, byParser(specs)]).toEqual([specs, await byKubectl(specs)]);
  }
});

test("taints are on the node while it is down, others' are kept, and taintsOnReturn applies once", async () => {
  const s = await beginScenario();
  await grantTainting(s);
  await s.configure({
    kubeconfig: KUBECONFIG,
    taints: [
      "example.com/down=yes:NoSchedule",
      "example.com/evict=:NoExecute",
      "example.com/admin=agents:PreferNoSchedule",
    ],
    taintsOnReturn: ["example.com/repair-", "example.com/rebooted:PreferNoSchedule"],
  });
  await s.start(1, pod("slow", { containers: [container("main", { onTerm: 2 })] }));
  await s.kubectl("taint", "node", "node-a", "example.com/admin=mine:PreferNoSchedule");
  s.afterwards(() => s.kubectl("patch", "node", "node-a", "-p", '{"spec":{"taints":null}}'));

  // Another writer races the agent for the list of taints; with the guard, neither loses an entry.
  const raced = [0, 1, 2, 3, 4, 5].map((index) => `race${index}=:PreferNoSchedule`);
  const race = async () => {
    for (const taint of raced)
      await waitFor("a taint", () =>
        s.kubectl(
          "patch",
          "node",
          "node-a",
          "--type=json",
          "-p",
          JSON.stringify([
            {
              op: "add",
              path: "/spec/taints/-",
              value: { key: `example.com/${taint.split("=")[0]}`, effect: "PreferNoSchedule" },
            },
          ]),
        ),
      );
  };
  await Promise.all([race(), s.powerOff()]);

  const admins = ["admin=mine:PreferNoSchedule", ...raced];
  expect(exampleTaints(await s.node.object())).toEqual([...admins, "down=yes:NoSchedule", "evict=:NoExecute"].sort());
  const taintedAt = (name) => s.at({ kind: "node", where: ({ what }) => what.includes(name) });
  expect(taintedAt("example.com/down")).toBeLessThan(s.when("slow", "EXIT"));
  expect(taintedAt("example.com/evict")).toBeGreaterThan(s.final("slow").atMs);
  expect(lastReport(s.node).problems).toEqual([]);
  expect(s.shutdownJournal.slice(s.shutdownJournal.lastIndexOf("Starting version"))).not.toContain("may not taint");

  await s.kubectl("taint", "node", "node-a", "example.com/repair=disk:NoSchedule");
  await s.boot();
  expect(exampleTaints(await s.node.object())).toEqual([...admins, "rebooted=:PreferNoSchedule"].sort());

  await s.kubectl("taint", "node", "node-a", "example.com/rebooted-");
  // The leftover cordon is only there to show when the next start has been through the node.
  await s.kubectl("annotate", "node", "node-a", "kubelet-shutdown-agent/cordoned=leftover");
  await s.node.sh("systemctl restart kubelet-shutdown-agent");
  await waitFor(
    "the start's clean-up",
    async () => !(await s.node.object()).metadata.annotations["kubelet-shutdown-agent/cordoned"],
  );
  expect(exampleTaints(await s.node.object())).toEqual(admins);
});

test("a NoExecute taint is left out while a shared volume is still mounted", async () => {
  const s = await beginScenario();
  await grantTainting(s);
  await s.configure({ kubeconfig: KUBECONFIG, taints: ["example.com/evict:NoExecute"] });
  const staging = "/var/lib/kubelet/plugins/kubernetes.io/csi/lab/0/globalmount";
  await s.node.sh(`mkdir -p ${staging} && mount -t tmpfs disk ${staging}`);
  await s.powerOff();
  expect(exampleTaints(await s.node.object())).toEqual([]);
  expect(lastReport(s.node).problems).toEqual([
    { step: "volume", message: expect.stringContaining("no CSI driver is on record for this mount") },
    { step: "taints", message: `the NoExecute taints were not set, because ${staging} is still mounted` },
  ]);
});
