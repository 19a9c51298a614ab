import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { statusNotifier } from "../../../src/host/notify.ts";
import { FakeClock } from "../support/fake-node.ts";
import { scratchFolder } from "../support/temporary.ts";

const SOON = { timeout: 20_000 };
afterEach(() => vi.unstubAllEnvs());

/** Puts a stand-in for systemd's program on PATH, which notes its arguments and then runs `script`. */
function notifier(script = "") {
  const [folder, clock, warn] = [scratchFolder(), new FakeClock(), vi.fn()];
  const calls = join(folder, "calls");
  const program = `#!/bin/sh\nprintf '<%s>' "$@" >>${calls}\necho >>${calls}\n${script}\n`;
  writeFileSync(join(folder, "systemd-notify"), program, { mode: 0o755 });
  vi.stubEnv("PATH", `${folder}:/usr/bin:/bin`);
  vi.stubEnv("NOTIFY_SOCKET", join(folder, "socket"));
  const sent = () => (existsSync(calls) ? readFileSync(calls, "utf8").split("\n").slice(0, -1) : []);
  return { tell: statusNotifier(clock, { warn }), sent, clock, warn };
}

const call = (status) => `<--ready><--pid=${process.pid}><--status=${status}>`;

test("each status says ready, is one line, and comes in its turn", async () => {
  const { tell, sent } = notifier();
  tell("Not armed:\nSTOPPING=1", false);
  tell("Armed", true);
  await expect.poll(sent, SOON).toEqual([call("Not armed: STOPPING=1"), call("Armed")]);
});

test("a failure is logged in the program's words", async () => {
  const { tell, warn } = notifier("echo refused >&2; exit 1");
  tell("Armed", true);
  await expect
    .poll(() => warn.mock.calls, SOON)
    .toEqual([[{ error: "refused" }, "The status line was not sent to systemd"]]);
});

test("a program that hangs does not hold the next status back for good", async () => {
  const { tell, sent, clock, warn } = notifier('case "$3" in *first) while [ -e "$0" ]; do sleep 0.1; done ;; esac');
  tell("first", false);
  tell("second", true);
  await expect.poll(sent, SOON).toEqual([call("first")]);
  await clock.advance(5000);
  await expect.poll(sent, SOON).toEqual([call("first"), call("second")]);
  expect(warn.mock.calls[0][0].error).toBe("systemd-notify did not end within 5s");
});
