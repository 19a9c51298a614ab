import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { providePackage } from "../lab/history.ts";
import { deployment } from "../lab/workloads.ts";
import { expectInService } from "./operator.ts";
import { beginScenario, explainFailures, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

const page = readFileSync("docs/getting-started.md", "utf8");
const [build, install, check, preview, drill] = [...page.matchAll(/```sh\n([^`]+)```/g)].map(([, block]) => block);
const quotedAfter = (words) => new RegExp(`${words} \`([^\`]+)\``).exec(page)[1];

test("the first page's own commands lead from a node without the agent to a passed drill", async () => {
  const s = await beginScenario();
  const typeIn = (block) => s.node.sh(`cd /root\n${block.replaceAll("sudo ", "").replace("node-1", s.node.name)}`);
  await s.node.sh("dpkg --purge kubelet-shutdown-agent");
  await s.start(1, deployment("web", { nodeSelector: { "kubernetes.io/hostname": s.node.name } }));
  // The lab has built the package already.
  expect(build.trim()).toBe("npm run package:deb");
  await providePackage(s.node);
  await s.node.sh("cp /opt/agent.deb /root/kubelet-shutdown-agent_0_all.deb");

  expect(await typeIn(install)).toContain(quotedAfter("Expect"));
  expect(await typeIn(check)).not.toContain("FAIL");
  expect(await typeIn(preview)).toContain(`${s.namespace}/web-`);
  expect(s.touches()).toEqual([]);
  expect(await typeIn(drill)).toContain(quotedAfter("look for"));
  expect(s.final("web").status.reason).toBe("Terminated");
  await expectInService(s.node);
});
