import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { KubePodWatch } from "../../../src/kube/pod-watch.ts";
import { FakeClock, never, throttled } from "../support/fake-node.ts";

const putOff = (ms) => () => Promise.reject(throttled(ms));
const errorEvent = (code, retryAfterSeconds) => async () =>
  Readable.from([
    Buffer.from(`${JSON.stringify({ type: "ERROR", object: { code, details: { retryAfterSeconds } } })}\n`),
  ]);

/** The requests of a minute, each with the whole second that it came in. */
async function requestsAfter({ lists = [], watches = [] }, shutdownWaitsUntilMs?) {
  const [clock, requests] = [new FakeClock(), []];
  const answer = (what, script, otherwise) => () => (
    requests.push([what, Math.floor(clock.nowMs() / 1000)]),
    (script.shift() ?? otherwise)()
  );
  const api = {
    request: answer("list", lists, async () => ({ metadata: { resourceVersion: "1" } })),
    stream: answer("watch", watches, never),
  };
  const watch = new KubePodWatch({
    api,
    nodeName: "n",
    sink: { replaceAll() {} },
    clock,
    log: { info() {}, warn() {} },
  });
  void watch.restart(shutdownWaitsUntilMs);
  await clock.advance(60_000);
  return requests.map((request) => request.join(" at ")).join(", ");
}

test.each([
  ["a list", { lists: [putOff(8000)] }, /^list at 0, list at 8, watch at 8$/],
  ["a watch", { watches: [putOff(8000)] }, /^list at 0, watch at 0, watch at 8$/],
  ["a watch, by an event", { watches: [errorEvent(429, 8)] }, /^list at 0, watch at 0, watch at 8$/],
  ["a version that is too new", { watches: [errorEvent(504, 8)] }, /^list at 0, watch at 0, list at 8, watch at 8$/],
  ["a watch, for years", { watches: [errorEvent(429, 2 ** 31)] }, /^list at 0, watch at 0, watch at 3[2-5]$/],
  ["a watch, by less than nothing", { watches: [errorEvent(429, -1)] }, /^list at 0, watch at 0, watch at 0$/],
])("the API puts off %s", async (_, script, expected) => {
  expect(await requestsAfter(script)).toMatch(expected);
});

test("a shutdown's list keeps its pace while the pods wait for it, and is then put off by 2 s at most", async () => {
  expect(await requestsAfter({ lists: Array(4).fill(putOff(30_000)) }, 1000)).toBe(
    "list at 0, list at 0, list at 0, list at 1, list at 3, watch at 3",
  );
});
