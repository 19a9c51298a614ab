import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { describeError, PodGone, Refusal } from "../../../src/base/errors.ts";
import { ApiClient } from "../../../src/kube/client.ts";
import { readCredentials } from "../../../src/kube/credentials.ts";
import { KubeNodeApi } from "../../../src/kube/node-api.ts";
import { KubePodApi } from "../../../src/kube/pod-api.ts";
import { KubePodWatch } from "../../../src/kube/pod-watch.ts";
import { parseTaint } from "../../../src/plan/taints.ts";
import { PodCache } from "../../../src/state/pod-cache.ts";
import { FakeClock } from "../support/fake-node.ts";
import { scratchFolder, serve } from "../support/temporary.ts";

const { signal } = new AbortController();
const REF = { namespace: "ns", name: "db-0", uid: "old" };
const REJECTED = { kind: "rejected", message: "m" };
const podObject = (uid, phase = "Pending") => ({ metadata: { ...REF, uid, resourceVersion: "7" }, status: { phase } });

/** `answer` returns a status code and a body, or nothing if it has answered itself. */
async function fakeApi(answer, clock = systemClock) {
  const { port, requests } = await serve((request, response) => {
    const [code, body] = answer(request, response) ?? [];
    if (code) response.writeHead(code).end(JSON.stringify(body ?? {}));
  });
  const folder = scratchFolder();
  const kubeconfig = {
    clusters: [{ name: "c", cluster: { server: `http://127.0.0.1:${port}`, "insecure-skip-tls-verify": true } }],
    users: [{ name: "u", user: { tokenFile: "token" } }],
    contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
    "current-context": "x",
  };
  writeFileSync(join(folder, "kubeconfig"), JSON.stringify(kubeconfig));
  writeFileSync(join(folder, "token"), "first\n");
  const api = new ApiClient(join(folder, "kubeconfig"), "test", clock);
  return { api, requests, folder, pods: new KubePodApi(api, "n", clock), node: new KubeNodeApi(api, "n", clock) };
}

test("every pod write names the UID, a terminal one the version too, and a graceful delete never has grace 0", async () => {
  const { pods, requests } = await fakeApi(({ method }) => [
    200,
    podObject("old", method === "GET" ? "Pending" : "Failed"),
  ]);
  await pods.markUnready(REF, "m", signal);
  await pods.recordEnd(REF, REJECTED, signal);
  await pods.unmark(REF, signal);
  await pods.deleteGracefully(REF, 0, signal);
  await pods.deleteNow(REF, signal);

  const writes = requests.filter(({ method }) => method !== "GET");
  expect(writes.map(({ body }) => (body.metadata ?? body.preconditions).uid)).toEqual(Array(5).fill("old"));
  expect(writes[1].body.metadata.resourceVersion).toBe("7");
  expect(writes[1].headers["content-type"]).toBe("application/strategic-merge-patch+json");
  expect(writes.slice(3).map(({ body }) => body.gracePeriodSeconds)).toEqual([1, 0]);
});

test.each([
  ["is replaced", () => [200, podObject("new")]],
  ["is not found", () => [404]],
  [
    "is forbidden because it left the node",
    ({ url }) => (url.includes("fieldSelector") ? [200, { items: null }] : [403]),
  ],
])("a pod that %s gets no terminal phase", async (_, answer) => {
  const { pods, requests } = await fakeApi(answer);
  await expect(pods.recordEnd(REF, REJECTED, signal)).rejects.toThrow(PodGone);
  expect(requests.filter(({ method }) => method !== "GET")).toEqual([]);
});

test("a phase that is terminal already is not overwritten", async () => {
  const { pods, requests } = await fakeApi(() => [200, podObject("old", "Succeeded")]);
  await pods.recordEnd(REF, REJECTED, signal);
  expect(requests.map(({ method }) => method)).toEqual(["GET"]);
});

describe("the final status after a withdrawal", () => {
  const TERMINATED = { kind: "terminated", message: "m", containers: [] };

  /** A withdrawn pod, on a server that keeps it and checks versions and UIDs. Then `change` happens to it. */
  async function withdrawn(change = {}) {
    const stored = { uid: "old", resourceVersion: "1", phase: "Running" };
    const clock = new FakeClock();
    const { pods, requests } = await fakeApi(({ method, body }) => {
      if (method !== "GET") {
        const { uid, resourceVersion = stored.resourceVersion } = body.metadata ?? body.preconditions;
        if (uid !== stored.uid || resourceVersion !== stored.resourceVersion) return [409];
        Object.assign(stored, {
          resourceVersion: `${+resourceVersion + 1}`,
          phase: body.status?.phase ?? stored.phase,
        });
      }
      const { phase, ...metadata } = stored;
      return [200, { metadata: { ...REF, ...metadata }, status: { phase } }];
    }, clock);
    await pods.deleteGracefully(REF, 1000, signal);
    Object.assign(stored, change);
    requests.length = 0;
    return { clock, stored, requests, finish: () => pods.recordEnd(REF, TERMINATED, signal) };
  }

  test("needs no read, and is guarded by the version of the last answer", async () => {
    const { stored, requests, finish } = await withdrawn();
    await finish();
    expect(requests.map(({ method, body }) => [method, body.metadata.resourceVersion])).toEqual([["PATCH", "2"]]);
    expect(stored.phase).toBe("Failed");
  });

  test("is made anew if someone has written in between", async () => {
    const { stored, requests, finish } = await withdrawn({ resourceVersion: "9" });
    await finish();
    expect(requests.map(({ method }) => method)).toEqual(["PATCH", "GET", "PATCH"]);
    expect(stored).toMatchObject({ resourceVersion: "10", phase: "Failed" });
  });

  test("leaves a phase that has turned terminal in between", async () => {
    const { stored, finish } = await withdrawn({ resourceVersion: "9", phase: "Succeeded" });
    await finish();
    expect(stored).toMatchObject({ resourceVersion: "9", phase: "Succeeded" });
  });

  test("does not reach a pod that has taken the name in between", async () => {
    const { stored, finish } = await withdrawn({ uid: "new" });
    await expect(finish()).rejects.toThrow(PodGone);
    expect(stored.phase).toBe("Running");
  });

  test("reads first once the API has not been heard from for a second, as it may have stalled", async () => {
    const { clock, requests, finish } = await withdrawn();
    await clock.advance(1001);
    await finish();
    expect(requests.map(({ method }) => method)).toEqual(["GET", "PATCH"]);
  });

  test("goes by that answer only once", async () => {
    const { requests, finish } = await withdrawn();
    await finish();
    await finish();
    expect(requests.map(({ method }) => method)).toEqual(["PATCH", "GET"]);
  });

  test.each([
    ["has no version", { metadata: REF }],
    ["is not the pod", { kind: "Status" }],
  ])("reads first if the answer %s", async (_, answer) => {
    const { pods, requests } = await fakeApi(({ method }) => [
      200,
      method === "GET" ? podObject("old", "Failed") : answer,
    ]);
    await pods.markUnready(REF, "m", signal);
    await pods.recordEnd(REF, TERMINATED, signal);
    expect(requests.map(({ method }) => method)).toEqual(["PATCH", "GET"]);
  });
});

test("a taint write that loses a race is redone on the list as it then stands", async () => {
  const theirs = { key: "theirs", effect: "NoSchedule" };
  let node = { metadata: { resourceVersion: "1" }, spec: { taints: null } };
  const api = await fakeApi(({ method, body }) => {
    if (method === "GET") return [200, node];
    node = { metadata: { resourceVersion: "2" }, spec: { taints: [theirs] } };
    return [body.metadata.resourceVersion === "2" ? 200 : 409];
  });
  await api.node.addTaints([parseTaint("k:NoSchedule")], signal);
  expect(api.requests.at(-1).body.spec.taints).toEqual([theirs, { key: "k", effect: "NoSchedule" }]);
});

test.each([
  [403, true],
  [422, true],
  [401, false],
  [409, false],
  [429, false],
  [503, false],
])("status %i is final: %j", async (code, isFinal) => {
  const { api } = await fakeApi(() => [code, { message: "because" }]);
  const error = await api.request({ method: "GET", path: "/x", signal }).catch((error) => error);
  expect([error instanceof Refusal, error.message]).toEqual([isFinal, `GET /x: ${code} because`]);
});

test.each([
  ["no answer", () => {}],
  ["half an answer", (_, response) => void response.writeHead(200).write("{")],
])("%s ends in a timeout", async (_, answer) => {
  const { api } = await fakeApi(answer);
  await expect(api.request({ method: "GET", path: "/x", signal, timeoutMs: 50 })).rejects.toThrow();
});

test("a token file is read again after it rotates", async () => {
  const clock = new FakeClock();
  const { api, requests, folder } = await fakeApi(() => [200], clock);
  await api.request({ method: "GET", path: "/x", signal });
  writeFileSync(join(folder, "token"), "second\n");
  await clock.advance(61_000);
  await api.request({ method: "GET", path: "/x", signal });
  expect(requests.map(({ headers }) => headers.authorization)).toEqual(["Bearer first", "Bearer second"]);
});

test("the error for a broken kubeconfig does not quote it", async () => {
  const file = join(scratchFolder(), "kubeconfig");
  writeFileSync(file, "users:\n- user:\n    token: hunter2\n  bad: [\n");
  const message = await readCredentials(file).catch(describeError);
  expect(message).toContain("cannot be read as a kubeconfig");
  expect(message).not.toContain("hunter2");
});

test("the watch survives odd events, and lists again after an ERROR event and after a reset", async () => {
  const event = (type, object) => `${JSON.stringify({ type, object })}\n`;
  const lists = [[podObject("a")], [null, podObject("c")], [podObject("d")]];
  const watches = [
    (response) =>
      response.end(
        `null\n${event("BOOKMARK", null)}${event("ADDED", { ...podObject("b"), note: "\u2028" })}${event("ERROR", { code: 410 })}`,
      ),
    (response) => response.destroy(),
    (response) => response.write(event("ADDED", podObject("e")) + event("DELETED", podObject("d"))),
  ];
  const { api } = await fakeApi(({ url }, response) =>
    url.includes("watch=true")
      ? void watches.shift()(response)
      : [200, { metadata: { resourceVersion: "1" }, items: lists.shift() }],
  );
  const sink = new PodCache([], new FakeClock(), () => {});
  const seen = [];
  sink.onChange(({ uid }) => seen.push(uid));
  const watch = new KubePodWatch({ api, nodeName: "n", sink, clock: systemClock, log: { info() {}, warn() {} } });
  onTestFinished(() => watch.pause());
  void watch.restart();

  await vi.waitFor(() => expect(sink.all().map(({ uid }) => uid)).toEqual(["e"]), 20_000);
  expect(seen).toEqual(["a", "b", "c", "d", "e"]);
});

test("a quiet watch is ended before it would pass for dead, and resumed with no list, leaving a connection for writes", async () => {
  const [clock, watches, sockets] = [new FakeClock(), [], []];
  const { api, requests } = await fakeApi(({ url }, response) => {
    sockets.push(response.socket);
    if (!url.includes("watch=true")) return [200, { metadata: { resourceVersion: "100" } }];
    watches.push(response);
  });
  const sink = new PodCache([], clock, () => {});
  const watch = new KubePodWatch({ api, nodeName: "n", sink, clock, log: { info() {}, warn() {} } });
  onTestFinished(() => watch.pause());
  await watch.restart();
  for (const count of [1, 2, 3, 4]) {
    await vi.waitFor(() => expect(watches).toHaveLength(count), 20_000);
    await clock.advance(85_000);
    if (count < 4) watches.at(-1).end();
  }
  await api.request({ method: "PATCH", path: "/api/v1/nodes/n", body: {}, signal });

  const queries = requests.slice(1, -1).map(({ url }) => new URLSearchParams(url.split("?")[1]));
  expect(queries.map((query) => [query.get("resourceVersion"), query.get("timeoutSeconds")])).toEqual(
    Array(4).fill(["100", "85"]),
  );
  // The list, four watches and the write: neither connection rests for longer than one watch.
  expect(sockets.map((socket) => sockets.indexOf(socket))).toEqual([0, 1, 0, 1, 0, 1]);
});

describe("after a rest, a connection that", () => {
  async function rested(onOldConnection) {
    const [clock, sockets] = [new FakeClock(), []];
    const { api, requests } = await fakeApi((_, response) => {
      const isOld = sockets.includes(response.socket);
      sockets.push(response.socket);
      return isOld ? onOldConnection(response) : [200, { from: "a new connection" }];
    }, clock);
    await api.request({ method: "GET", path: "/first", signal });
    await clock.advance(60_000);
    const answer = api.request({ method: "PATCH", path: "/second", body: {}, signal });
    await vi.waitFor(() => expect(requests.length).toBeGreaterThan(1), 20_000);
    return { clock, answer, requests };
  }

  test.each([
    ["is dead", () => {}],
    ["is reset", (response) => void response.destroy()],
  ])("%s costs a request no more than a moment", async (_, onOldConnection) => {
    const { clock, answer } = await rested(onOldConnection);
    await clock.advance(400);
    expect(await answer).toEqual({ from: "a new connection" });
  });

  test("answers is the only one that gets it", async () => {
    const { answer, requests } = await rested(() => [200, { from: "the old one" }]);
    expect([await answer, requests.length]).toEqual([{ from: "the old one" }, 2]);
  });
});

test("after a watch that brought nothing, the next resumes from the same version, and a list names none", async () => {
  const [clock, watches] = [new FakeClock(), []];
  const { api, requests } = await fakeApi(({ url }, response) =>
    url.includes("watch=true") ? void watches.push(response) : [200, { metadata: { resourceVersion: "100" } }],
  );
  const sink = new PodCache([], clock, () => {});
  const watch = new KubePodWatch({ api, nodeName: "n", sink, clock, log: { info() {}, warn() {} } });
  onTestFinished(() => watch.pause());
  await watch.restart();
  const bookmark = JSON.stringify({ type: "BOOKMARK", object: { metadata: { resourceVersion: "105" } } });
  for (const [at, text] of [`${bookmark}\n`, "", undefined].entries()) {
    await vi.waitFor(() => expect(watches).toHaveLength(at + 1), 20_000);
    await clock.advance(5000);
    if (text !== undefined) watches[at].end(text);
  }
  await watch.restart();
  const versions = requests.map(({ url }) => new URLSearchParams(url.split("?")[1]).get("resourceVersion"));
  expect(versions.slice(0, 5)).toEqual([null, "100", "105", "105", null]);
});

test("a restart lists again, and names a version only if a watch has brought it", async () => {
  const watches = [];
  const { api, requests } = await fakeApi(({ url }, response) =>
    url.includes("watch=true") ? void watches.push(response) : [200, { metadata: { resourceVersion: "100" } }],
  );
  const sink = new PodCache([], new FakeClock(), () => {});
  const watch = new KubePodWatch({ api, nodeName: "n", sink, clock: systemClock, log: { info() {}, warn() {} } });
  onTestFinished(() => watch.pause());
  for (const count of [1, 2]) {
    await watch.restart();
    await vi.waitFor(() => expect(watches).toHaveLength(count), 20_000);
  }
  watches[1].write(`${JSON.stringify({ type: "ADDED", object: podObject("a") })}\n`);
  await vi.waitFor(() => expect(sink.all()).toHaveLength(1), 20_000);
  await watch.restart();
  const lists = requests.filter(({ url }) => !url.includes("watch=true"));
  expect(lists.map(({ url }) => /resourceVersion=(\d+)/.exec(url)?.[1])).toEqual([undefined, undefined, "7"]);
});

test.each([
  ["priority and fairness", 429, { "retry-after": "8" }, "Too many requests, please try again later.", 8000],
  ["a Status whose header a proxy has dropped", 504, {}, '{"details":{"retryAfterSeconds":2}}', 2000],
  [
    "a proxy's date",
    503,
    { "retry-after": "Thu, 01 Jan 2026 00:00:09 GMT", date: "Thu, 01 Jan 2026 00:00:00 GMT" },
    "",
    9000,
  ],
  ["a name that is taken", 409, { "retry-after": "1" }, "{}", undefined],
])("the error tells of the wait that is asked for by %s", async (_, code, headers, body, retryAfterMs) => {
  const { api } = await fakeApi((_, response) => void response.writeHead(code, headers).end(body));
  await expect(api.request({ method: "GET", path: "/x", signal })).rejects.toMatchObject({ retryAfterMs });
});
