/** Timeouts of a minute and more, at their real length. They run side by side, so the wait is paid once. */
import { beforeAll, expect, test } from "vitest";
import { agentLocks, lockHolder } from "../lab/agent.ts";
import { pod } from "../lab/workloads.ts";
import { beginBehindProxy } from "./proxied.ts";
import { explainFailures, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

let s, holderBefore;

beforeAll(async () => {
  const behind = await beginBehindProxy();
  s = behind.s;
  holderBefore = await lockHolder(s.node);
  behind.proxy.muteWatches();
  await s.create(pod("unseen"));
  await s.killAgentForGood(s.otherNode);
});

test("the lock of an agent that has died for good outlasts it, and expires within minutes", async () => {
  expect(await agentLocks(s.otherNode)).toHaveLength(1);
  await expect.poll(() => agentLocks(s.otherNode), { timeout: 150_000, interval: 2000 }).toEqual([]);
});

test("a watch that has fallen silent is replaced", async () => {
  await expect.poll(() => s.agentKnows("unseen"), { timeout: 60_000 }).toBe(true);
  await s.waitForLog(/pod watch failed/);
});

test("an agent that lives has kept its lock, and its watchdog quiet, all the while", async () => {
  expect(await lockHolder(s.node)).toBe(holderBefore);
  expect(await s.journal()).not.toMatch(/Watchdog|got no heartbeat/);
});
