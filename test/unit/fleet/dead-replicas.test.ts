import { expect, test } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { ClusterNodes } from "../../../src/fleet/cluster.ts";
import { clearDeadReplicas, findDeadReplicas } from "../../../src/fleet/dead-replicas.ts";
import { readNodeFacts } from "../../../src/fleet/node-facts.ts";
import { nodeObject } from "./objects.ts";

const NODES = [nodeObject("up"), nodeObject("off", { ready: "False" })].map(readNodeFacts);
const MARK = { "kubelet-shutdown-agent/mark": "deleted" };
const podObject = (name, metadata = {}, phase = "Failed") => ({
  metadata: { name, uid: `uid-${name}`, deletionTimestamp: "then", annotations: MARK, ...metadata },
  status: { phase },
});
const failWith = (statusCode) => Promise.reject(Object.assign(new Error(String(statusCode)), { statusCode }));

test("only pods that are terminal, deleted and marked are cleared, by their UID, and one failure stops no other", async () => {
  const items = [
    ...["dead", "held", "forbidden", "replaced"].map((name) => podObject(name)),
    podObject("running", {}, "Running"),
    podObject("kept", { deletionTimestamp: undefined }),
    podObject("unmarked", { annotations: {} }),
  ];
  const requests = [];
  const request = async ({ method, path, query, body }) => {
    requests.push(method === "GET" ? query.fieldSelector.split(",")[0] : body.preconditions.uid);
    const name = path.split("/").at(-1);
    const code = { forbidden: 403, replaced: 409 }[name];
    return code ? failWith(code) : { items, metadata: { finalizers: name === "held" ? ["theirs"] : [] } };
  };
  const cluster = new ClusterNodes({ request }, systemClock);
  const { pods, left } = await clearDeadReplicas(cluster, (await findDeadReplicas(cluster, NODES)).found);
  expect(requests).toEqual(["spec.nodeName=off", "uid-dead", "uid-held", "uid-forbidden", "uid-replaced"]);
  expect(pods.map(({ result }) => result)).toEqual(["cleared", "skipped", "failed", "cleared"]);
  expect(left.get("off").map(({ name }) => name)).toEqual(["held", "forbidden"]);
});

test("credentials that may list only nodes are told so", async () => {
  const cluster = new ClusterNodes({ request: () => failWith(403) }, systemClock);
  expect((await findDeadReplicas(cluster, NODES)).unlisted).toBe("403");
});

test("a pod with a claim that someone else has deleted is left, with the command for once the node is off", async () => {
  const pod = podObject("db", { annotations: { "kubelet-shutdown-agent/mark": "stopped" } });
  const items = [{ ...pod, spec: { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "db" } }] } }];
  const cluster = new ClusterNodes({ request: async () => ({ items }) }, systemClock);
  const { pods } = await clearDeadReplicas(cluster, (await findDeadReplicas(cluster, NODES)).found);
  expect(pods).toMatchObject([
    { result: "skipped", detail: expect.stringContaining("--force --namespace default db") },
  ]);
});
