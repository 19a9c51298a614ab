/** The units' scripts, run by a real shell. What systemd adds is shown on a real node. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { HostHooks, parseEnd } from "../../../src/host/host-hooks.ts";
import { scratchFolder } from "../support/temporary.ts";

const NO_SIGNAL = new AbortController().signal;

function hostOf() {
  const [folder, running, stopped] = [scratchFolder(), new Set(), []];
  const run = ([, [[, [shell, ...args]]]], env = {}) =>
    once(spawn(shell, args, { env: { ...process.env, ...env }, stdio: "ignore" }), "exit");
  const systemd = {
    async startTransient(unit, properties, companions) {
      running.add(unit);
      for (const companion of Object.values(companions)) void run(companion.ExecStart);
      void run(properties.ExecStart)
        .then(([code]) =>
          run(properties.ExecStopPost, { SERVICE_RESULT: "any", EXIT_CODE: "exited", EXIT_STATUS: String(code) }),
        )
        .then(() => running.delete(unit));
    },
    stop: async (unit) => void stopped.push(unit),
    isDown: async (unit) => !running.has(unit),
    hasJob: async () => false,
  };
  const hooks = new HostHooks(systemd, systemClock, folder);
  let runs = 0;
  const start = (command, id = `run-${++runs}`) =>
    hooks.start({ id, command, input: "facts", environment: {}, timeoutMs: 1000 }).then(() => id);
  return {
    hooks,
    systemd,
    folder,
    stopped,
    start,
    endOf: async (command) => hooks.awaitEnd(await start(command), NO_SIGNAL),
  };
}

test("a hook gets its input, and leaves its exit code and both its outputs", async () => {
  expect(await hostOf().endOf(["sh", "-c", "cat; echo ' in' $PWD >&2; exit 3"])).toEqual({
    result: "failed",
    exitCode: 3,
    output: "facts in /\n",
  });
});

test("only the end of much output is kept", async () => {
  const { output } = await hostOf().endOf(["seq", "200000"]);
  expect([output.length, output.endsWith("\n200000\n")]).toEqual([2000, true]);
});

test("a program that is not there is named", async () => {
  expect(await hostOf().endOf(["no-such-program"])).toMatchObject({
    exitCode: 127,
    output: expect.stringMatching(/no-such-program.*not found/),
  });
});

test("no shell reads the arguments", async () => {
  const fragment = fc.constantFrom(
    "$HOME",
    "$(id)",
    "`id`",
    "'",
    '"',
    "\\",
    "\n",
    ";",
    " ",
    "*",
    "~",
    "#",
    "%n",
    "é",
    "a=b",
    "!",
  );
  const words = fc.sample(
    fc.array(fragment, { maxLength: 3 }).map((parts) => parts.join("")),
    { seed: 3, numRuns: 150 },
  );
  expect((await hostOf().endOf(["printf", "<%s>", ...words])).output).toBe(words.map((word) => `<${word}>`).join(""));
});

test("a run that the host knows nothing of was interrupted, but not if systemd only fails to answer", async () => {
  const { hooks, systemd } = hostOf();
  expect(await hooks.awaitEnd("lost", NO_SIGNAL)).toEqual({ result: "interrupted", output: "" });
  systemd.hasJob = () => Promise.reject(new Error("no bus"));
  expect(await hooks.awaitEnd("lost", AbortSignal.timeout(20))).toBeUndefined();
});

test("a start ends an earlier run that is left, and refuses to repeat one", async () => {
  const { systemd, folder, stopped, start } = hostOf();
  systemd.startTransient = async () => {};
  await start(["true"], "old");
  await start(["true"], "new");
  expect([stopped, existsSync(join(folder, "old"))]).toEqual([["kubelet-shutdown-agent-hook-old.service"], false]);
  await expect(start(["true"], "new")).rejects.toThrow(/EEXIST/);
});

test.each([
  ["success exited 0", { result: "ok", exitCode: 0 }],
  ["timeout exited 0", { result: "ok", exitCode: 0 }],
  ["timeout killed KILL", { result: "timeout" }],
  ["success killed TERM", { result: "failed", signal: "SIGTERM" }],
  ["core-dump dumped SEGV", { result: "failed", signal: "SIGSEGV" }],
  ["oom-kill killed KILL", { result: "failed", signal: "SIGKILL" }],
  ["resources  ", { result: "interrupted" }],
])("systemd's %j is %j", (note, end) => {
  expect(parseEnd(`${note}\n`)).toEqual(end);
});
