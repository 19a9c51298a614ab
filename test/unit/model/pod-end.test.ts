import fc from "fast-check";
import { expect, test } from "vitest";
import { readPod } from "../../../src/kube/read-pod.ts";
import { podsFile } from "../../../src/model/formats.ts";
import { naturalPhase } from "../../../src/model/pod-end.ts";

const rule = (operator, values, action = "Restart") => ({ action, exitCodes: { operator, values } });
const own = (restartPolicy, ...restartPolicyRules) => ({ restartPolicy, restartPolicyRules });
const RESTART_ALL = rule("In", [88], "RestartAllContainers");

/** Through the disk, as after a restart of the agent. */
function phaseOf(restartPolicy, { init, ...mains }, exits) {
  const containers = Object.entries(mains).map(([name, fields]) => ({ name, ...fields }));
  const spec = { restartPolicy, containers, initContainers: init ? [{ name: "init", ...init }] : [] };
  const saved = JSON.stringify({ node: "n", pods: [readPod({ metadata: { name: "p", uid: "u" }, spec })] });
  return naturalPhase(podsFile.parse(JSON.parse(saved)).pods[0], new Map(Object.entries(exits)));
}

test.each([
  ["a rule restarts exit 0", "Never", { a: own("Never", rule("In", [0])) }, { a: 0 }, undefined],
  ["a rule restarts a failure", "Never", { a: own("Never", rule("NotIn", [0])) }, { a: 1 }, undefined],
  ["no rule matches a failure", "Never", { a: own("Never", rule("In", [42])) }, { a: 1 }, "Failed"],
  ["no rule matches a success", "Never", { a: own("Never", rule("In", [42])) }, { a: 0 }, "Succeeded"],
  ["the container's policy restarts", "Never", { a: own("OnFailure", rule("In", [42])) }, { a: 1 }, undefined],
  ["the container's policy outranks the pod's", "Always", { a: own("Never") }, { a: 0 }, "Succeeded"],
  ["one container always restarts", "Never", { a: {}, b: own("Always") }, { a: 0, b: 0 }, undefined],
  ["a sidecar restarts them all", "Never", { init: own("Always", RESTART_ALL), a: {} }, { init: 88, a: 0 }, undefined],
  [
    "a sidecar's first rule restarts only itself",
    "Never",
    { init: own("Always", rule("In", [88]), RESTART_ALL), a: {} },
    { init: 88, a: 0 },
    "Succeeded",
  ],
  ["an init container fails for good", "Always", { init: own("Never"), a: {} }, { init: 1 }, "Failed"],
  [
    "a rule restarts an init container",
    "Never",
    { init: own("Never", rule("In", [1])), a: {} },
    { init: 1 },
    undefined,
  ],
  ["a rule is of an unknown kind", "Never", { a: own("Never", { action: "Restart", onOom: {} }) }, { a: 0 }, undefined],
])("%s", (_, podPolicy, containers, exits, phase) => {
  expect(phaseOf(podPolicy, containers, exits)).toBe(phase);
});

test("a rule can only keep a pod going, and does so whenever it matches", () => {
  const [code, policy] = [fc.nat(3), fc.constantFrom("Always", "OnFailure", "Never")];
  const rules = fc.array(fc.tuple(fc.constantFrom("In", "NotIn"), fc.uniqueArray(code)), { maxLength: 3 });
  fc.assert(
    fc.property(policy, policy, rules, code, (podPolicy, ownPolicy, rules, exit) => {
      const matches = rules.some(([operator, values]) =>
        (operator === "In" ? values : [0, 1, 2, 3].filter((other) => !values.includes(other))).includes(exit),
      );
      const withRules = phaseOf(podPolicy, { a: own(ownPolicy, ...rules.map((args) => rule(...args))) }, { a: exit });
      expect(withRules).toBe(matches ? undefined : phaseOf(ownPolicy, { a: {} }, { a: exit }));
    }),
    { seed: 1 },
  );
});
