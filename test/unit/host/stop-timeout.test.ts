import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { outlastReloads } from "../../../src/host/notify.ts";
import { ownUnit, StopTimeout } from "../../../src/host/stop-timeout.ts";
import { FakeClock } from "../support/fake-node.ts";
import { scratchFolder } from "../support/temporary.ts";

test("a stop that lasts keeps a drop-in 15 s ahead of it, and neither a killed process nor an exit leaves that", async () => {
  const [units, clock, stop] = [scratchFolder(), new FakeClock(), new AbortController()];
  const once = vi.spyOn(process, "once").mockReturnValue(process);
  onTestFinished(() => once.mockRestore());
  const timeout = new StopTimeout("a.service", units);
  timeout.set(1000);
  void outlastReloads(timeout, 15_000, clock, {}, stop.signal);
  await clock.advance(60_000);
  stop.abort();
  await clock.advance(3000);
  expect(readdirSync(units)).toEqual([]);

  await clock.advance(42_000);
  expect(readFileSync(join(units, "a.service.d/zz-still-stopping.conf"), "utf8")).toBe(
    "[Service]\nTimeoutStopSec=60\n",
  );
  once.mock.calls.find(([event]) => event === "exit")[1]();
  expect(readdirSync(units)).toEqual([]);
});

test("an admin's drop-in stays", () => {
  const units = scratchFolder();
  mkdirSync(join(units, "a.service.d"));
  writeFileSync(join(units, "a.service.d/own.conf"), "");
  const timeout = new StopTimeout("a.service", units);
  timeout.set(1000);
  timeout.clear();
  expect(readdirSync(join(units, "a.service.d"))).toEqual(["own.conf"]);
});

test.each([
  ["0::/system.slice/kubelet-shutdown-agent.service\n", "kubelet-shutdown-agent.service"],
  [
    "2:cpu:/\n1:name=systemd:/system.slice/kubelet-shutdown-agent-deputy.service\n",
    "kubelet-shutdown-agent-deputy.service",
  ],
  ["0::/system.slice/ssh.service\n", undefined],
])("the unit of a process in %j", (cgroups, unit) => expect(ownUnit(cgroups)).toBe(unit));
