import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { CriRuntime } from "../../src/runtime/runtime.ts";
import { FREE_SHIMS_SCRIPT } from "../../src/runtime/stuck-shims.ts";
import { systemClock } from "../../src/base/clock.ts";
import { lastReport } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { container, execHook, pod } from "../lab/workloads.ts";
import { beginScenario, BOTH_FORMS, explainFailures } from "./scenario.ts";

explainFailures();

const APPS = ["a", "b", "c", "d", "e", "f"];
const MOST_ROUNDS = 300;

/** The deleted pipes of the shims that have a thread waiting for a pipe's other end. Each path names its container. */
const AWAITED_PIPES = `
  for shim in $(pgrep '^containerd-shim'); do
    if grep -qsE 'wait_for_partner|fifo_open|pipe_wait$' /proc/$shim/task/*/wchan; then
      find /proc/$shim/fd -lname '*(deleted)' -printf '%l\\n' || true
    fi
  done`;

/** Cancels execs as they start, as a kubelet's exit does to its probes, until a shim is stuck. Returns its pod's app. */
async function stickAShim(s) {
  const runtime = new CriRuntime(s.node.runtimeSocket, systemClock);
  const containers = (await Promise.all(APPS.map((app) => runtime.containers(s.uid(app))))).flat();
  const hook = { kind: "exec", command: ["sh", "-c", "true"] };
  const execInAll = (signal) =>
    Promise.allSettled(containers.map((target) => runtime.runPreStop(target, hook, undefined, signal)));
  const stuckAfter = async (ms) => {
    const pipes = await sleep(ms).then(() => s.node.sh(AWAITED_PIPES));
    return APPS[containers.findIndex(({ id }) => pipes.includes(id))];
  };

  const startMs = performance.now();
  await execInAll(new AbortController().signal);
  const execMs = performance.now() - startMs;
  for (let round = 0; round < MOST_ROUNDS; round++) {
    await execInAll(AbortSignal.timeout(Math.ceil(execMs * (0.1 + (round % 11) / 10))));
    const stuck = (await stuckAfter(200)) && (await stuckAfter(1000));
    if (stuck) return stuck;
  }
  throw new Error(`No shim got stuck in ${MOST_ROUNDS} rounds; this containerd may be free of the fault`);
}

// A stuck shim recovers by itself after 30 s, long after this tier's end.
const TIER = { shutdownGracePeriod: "10s", shutdownGracePeriodCriticalPods: "0s" };
const CASES = BOTH_FORMS.map(([name, form]) => [name, form, form.asPod ? execHook() : undefined]);

describe.each(CASES)("%s", (_, form, preStop) => {
  test(`frees a shim that a cancelled exec has left stuck, for ${preStop ? "the hook" : "the stop signal"}`, async () => {
    const s = await beginScenario(TIER, form);
    await s.start(APPS.length, ...APPS.map((app) => pod(app, { containers: [container("main", { preStop })] })));
    const stuck = await stickAShim(s);
    await s.powerOff();
    expect(s.when(stuck, "EXIT")).toBeLessThan(s.final(stuck).atMs);
    expect(s.final(stuck).atMs - s.host("SHUTDOWN")).toBeLessThan(10_000);
    expect(s.all({ uid: s.uid(stuck), what: "EXIT" })).toHaveLength(1);
    expect(s.all({ uid: s.uid(stuck), what: "PRESTOP" })).toHaveLength(preStop ? 1 : 0);
    expect(s.final(stuck).status.reason).toBe("Terminated");
    expect(lastReport(s.node)).toMatchObject({ outcome: "clean", problems: [] });
  });
});

/** Takes the process name $2, and waits as a shim does for a reader of pipe $3. Tells of its progress in file $1. */
const WAITER = `
  printf %s "$2" >/proc/self/comm
  mkdir -p "$(dirname "$3")" && mkfifo "$3"
  exec 3<>"$3" 4>"$3" 3<&-
  [ "$4" = keep ] || rm "$3"
  echo waiting >"$1"
  exec 5>/proc/self/fd/4
  echo freed >"$1"`;

test("the script opens only the deleted exec pipes of the host's own shims", async () => {
  const { node } = await beginScenario();
  const folder = "/var/tmp/waiters";
  const waiter = (name, { comm = "containerd-shim", pipe = `containers/${name}/io/1/id-stdout`, keep = "" } = {}) =>
    `sh ${folder}/waiter ${folder}/${name}.state ${comm} ${folder}/${pipe} ${keep}`;
  const commands = {
    shim: waiter("shim"),
    "in-a-pod": `unshare --pid --fork ${waiter("in-a-pod")}`,
    "not-root": `setpriv --reuid=65534 ${waiter("not-root", { pipe: "nobody/containers/c/io/1/id-stdout" })}`,
    "other-program": waiter("other-program", { comm: "backup" }),
    "other-pipe": waiter("other-pipe", { pipe: "log" }),
    "pipe-in-use": waiter("pipe-in-use", { keep: "keep" }),
  };
  const names = Object.keys(commands);
  const inState = (state) => names.filter((name) => node.read(`${folder}/${name}.state`).trim() === state);
  node.write(`${folder}/waiter`, WAITER);
  await node.sh(`chmod -R a+rwX ${folder}`);
  try {
    for (const [name, command] of Object.entries(commands))
      await node.sh(`systemd-run --collect --unit=waiter-${name} --property=KillSignal=KILL ${command}`);
    await waitFor("all to wait", () => inState("waiting").length === names.length);
    await waitFor("the shim to be freed", () => node.sh(FREE_SHIMS_SCRIPT).then(() => inState("freed").length > 0));
    await node.sh(`sleep 0.5; ${FREE_SHIMS_SCRIPT} sleep 0.5`);
    expect(inState("freed")).toEqual(["shim"]);
  } finally {
    await node.sh(`systemctl stop 'waiter-*'; rm -r ${folder}`);
  }
});
