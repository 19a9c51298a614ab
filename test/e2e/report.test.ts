import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { lastReport, STATE_DIR } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { container, execHook, pod } from "../lab/workloads.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const RULES = "kubelet-shutdown-agent.rules.yaml";

let s, stored, id;

const report = (args = "") => s.node.sh(`kubelet-shutdown-agent report ${args}`);

beforeAll(async () => {
  s = await beginScenario();
  await s.start(
    2,
    pod("polite", { containers: [container("main", { preStop: execHook(), exitCode: 3 })] }),
    pod("stubborn", { terminationGracePeriodSeconds: 2, containers: [container("main", { onTerm: "ignore" })] }),
  );
  await s.powerOff();
  stored = lastReport(s.node);
  id = stored.startedAt.replace(/[-:.]/g, "");
  await s.boot();
});

test("after the boot, report tells what became of each pod", async () => {
  const text = await report();
  expect(text).toMatch(
    /^Shutdown of node-a: degraded \(1 pod killed[^)]*\)\n2 pods stopped in [\d.]+s, 1 of them by SIGKILL/,
  );
  expect(text).toMatch(/\/polite +stopped +10s +[\d.]+s +ok +3 +- +yes\n/);
  expect(text).toMatch(/\/stubborn +SIGKILL +2s +[\d.]+s +- +137 +- +yes\n/);
  expect(await report(id)).toBe(text);
});

test("the other formats tell the same", async () => {
  expect(JSON.parse(await report("-o json"))).toEqual(stored);
  expect(parse(await report("-o yaml"))).toEqual(stored);
  expect(await report("-o markdown")).toContain(`| \`${s.namespace}/stubborn\` | **SIGKILL** |`);
  expect(await report("-o html")).toContain(`class="bad"><th scope="row">${s.namespace}/stubborn<`);
});

test("the list begins with it", async () => {
  expect((await report("--list")).split("\n")[1]).toMatch(
    new RegExp(`^${id} +shutdown .* degraded .* 2 +1 pod killed`),
  );
  expect((await report("--list -o markdown")).split("\n")[2]).toContain(`| ${id} | shutdown |`);
  expect(JSON.parse(await report("--list -o json")).reports[0]).toMatchObject({ id, pods: { stopped: 2, killed: 1 } });
});

test("the metrics show that shutdown", async () => {
  const lines = await waitFor("the history to be read", async () => {
    const page = await s.node.sh("busybox wget -qO- http://127.0.0.1:10263/metrics");
    return page.match(/(?<=^kubelet_shutdown_agent_last_shutdown_).*/gm);
  });
  const startMs = Date.parse(stored.startedAt);
  expect(lines).toEqual(
    expect.arrayContaining([
      'outcome{outcome="degraded"} 1',
      `start_timestamp_seconds ${startMs / 1000}`,
      `end_timestamp_seconds ${(startMs + stored.durationMs) / 1000}`,
      "stopped_pods 2",
      "killed_pods 1",
      "rejected_pods 0",
    ]),
  );
});

test("the package has brought the alert rules", () => {
  expect(s.node.read(`/usr/share/kubelet-shutdown-agent/${RULES}`)).toBe(
    readFileSync(`packaging/alerts/${RULES}`, "utf8"),
  );
});

test("a damaged last report is an error, and the list still shows the rest", async () => {
  const file = `${STATE_DIR}/reports/29990101T000000000Z.json`;
  s.afterwards(() => s.node.remove(file));
  s.node.write(file, "{");
  const failure = { status: 1, stderr: expect.stringContaining(`${file} is damaged`) };
  expect(await s.node.trySh("kubelet-shutdown-agent report")).toEqual({ ...failure, stdout: "" });
  expect(await s.node.trySh("kubelet-shutdown-agent report --list")).toEqual({
    ...failure,
    stdout: expect.stringContaining(id),
  });
});
