import fc from "fast-check";
import { expect, test } from "vitest";
import { readPod } from "../../../src/kube/read-pod.ts";
import { podsFile } from "../../../src/model/formats.ts";
import { FakeNode } from "../support/fake-node.ts";
import { makePod } from "../support/pods.ts";

const MIRROR = { "kubernetes.io/config.mirror": "static-uid" };
const WHOLE = { graceMs: 30_000 };
const idleAfter = (graceMs) => ({ graceMs, idlesAfterGrace: true });

function podOf(container, spec = {}, annotations = MIRROR) {
  return readPod({
    metadata: { name: "kube-apiserver-a", uid: "u", annotations },
    spec: { terminationGracePeriodSeconds: 30, containers: [{ name: "main", ...container }], ...spec },
  });
}

function graceOf(...args) {
  const { graceMs, idlesAfterGrace } = podOf(...args);
  return { graceMs, idlesAfterGrace };
}

test.each([
  [[], idleAfter(3000)],
  [["--shutdown-delay-duration=10s"], idleAfter(13_000)],
  [["--shutdown-delay-duration", "10s"], idleAfter(13_000)],
  [["--shutdown-delay-duration=1m"], WHOLE],
  [["--shutdown-delay-duration=$(DELAY)"], WHOLE],
  [["--shutdown-send-retry-after"], WHOLE],
  [["--shutdown-send-retry-after=true"], WHOLE],
  [["--shutdown-send-retry-after=false"], idleAfter(3000)],
  [["--shutdown-watch-termination-grace-period=20s"], WHOLE],
  [["--shutdown-watch-termination-grace-period=0s"], idleAfter(3000)],
])("the grace of a static API server with %j", (flags, expected) => {
  expect(graceOf({ command: ["kube-apiserver", "--v=2", ...flags] })).toEqual(expected);
  expect(graceOf({ command: ["/usr/local/bin/kube-apiserver"], args: [...flags, "--v=2"] })).toEqual(expected);
});

test("a pod that may have more to do keeps its grace", () => {
  const server = { command: ["kube-apiserver"] };
  expect([
    graceOf({ command: ["sh", "-c", "kube-apiserver"] }),
    graceOf({ ...server, lifecycle: { preStop: { sleep: { seconds: 5 } } } }),
    graceOf(server, { containers: [server, { name: "audit-shipper" }] }),
    graceOf(server, { initContainers: [{ name: "audit-shipper", restartPolicy: "Always" }] }),
    graceOf(server, {}, {}),
  ]).toEqual(Array(5).fill(WHOLE));
});

test("no command line gives it more than it asks for, or less than the time to drain", () => {
  const flags = ["delay-duration", "send-retry-after", "watch-termination-grace-period"].map(
    (it) => `--shutdown-${it}`,
  );
  const value = fc.oneof(fc.constantFrom("0", "-5s", "9s", "2h", "false", ""), fc.string());
  const inline = fc.tuple(fc.constantFrom(...flags), value).map((pair) => pair.join("="));
  fc.assert(
    fc.property(fc.array(fc.oneof(fc.constantFrom(...flags), value, inline, fc.jsonValue())), (args) => {
      expect(graceOf({ command: ["kube-apiserver"], args }).graceMs).toSatisfy((ms) => ms >= 3000 && ms <= 30_000);
    }),
    { seed: 1 },
  );
});

test("the saved pods keep it, for a shutdown without the API", () => {
  const pods = [podOf({ command: ["kube-apiserver"] })];
  expect(podsFile.parse({ node: "a", pods }).pods).toMatchObject([idleAfter(3000)]);
});

test.each([
  ["its whole grace is no kill", idleAfter(3000), "clean", false],
  ["less than that is one", idleAfter(200_000), "degraded", true],
  ["the same grace is one for any other pod", { graceMs: 3000 }, "degraded", true],
])("SIGKILL after %s", async (_, grace, outcome, killed) => {
  const server = makePod("server", { source: "mirror", hostNetwork: true, ...grace, behaviour: { stopMs: 900_000 } });
  const node = await new FakeNode([server]).startAgent();
  await node.announce(true, 100_000);
  expect(node.reports.at(-1)).toMatchObject({ outcome, pods: [{ containers: [{ exitCode: 137, killed }] }] });
});
