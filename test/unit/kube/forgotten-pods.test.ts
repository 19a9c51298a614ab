import { expect, test } from "vitest";
import { readPod } from "../../../src/kube/read-pod.ts";

const LOST = { state: { waiting: { reason: "ContainerCreating" } } };
const exited = (containerID) => ({ containerID, state: { terminated: { exitCode: 0 } } });

test.each([
  ["the kubelet has lost its container", [LOST], true],
  ["its container has exited in CRI-O", [exited("cri-o://a")], true],
  ["one of its containers runs", [LOST, { containerID: "cri-o://a", state: { running: {} } }], undefined],
  ["it is another runtime's", [exited("containerd://a")], undefined],
  ["its status lists no container", [], undefined],
])("whether CRI-O may have forgotten a pod if %s", (_, containerStatuses, expected) => {
  const metadata = { namespace: "default", name: "web", uid: "uid" };
  expect(readPod({ metadata, spec: {}, status: { phase: "Running", containerStatuses } }).mayBeForgotten).toBe(
    expected,
  );
});
