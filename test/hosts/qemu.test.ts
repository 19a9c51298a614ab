import { expect } from "vitest";
import { withCluster } from "../e2e/scenario.ts";
import { AGENT_UNIT, DEPUTY_UNIT } from "../lab/agent.ts";
import { startLab } from "../lab/lab.ts";
import { QemuNode } from "../lab/qemu-node.ts";
import { stretchWaits } from "../lab/shell.ts";
import { hostCases } from "./cases.ts";
import { factsOf } from "./facts.ts";

const SLOWNESS = 3;
const DEFAULT_PROFILE = "cri-containerd.apparmor.d";
const AGENT = "^/usr/lib/kubelet-shutdown-agent/node .* run";

stretchWaits(SLOWNESS);
withCluster((options) => startLab({ ...options, nodeClass: QemuNode }));

const pidOf = (pattern) => `$(pgrep --oldest --full '${pattern}')`;
const ofProcess = (node, pattern, file) => node.sh(`cat /proc/${pidOf(pattern)}/${file}`);

async function isHost({ node }) {
  const { cgroups, kernel } = await factsOf(node);
  expect({ cgroups, kernel }).toEqual({ cgroups: "v2", kernel: expect.stringMatching(/-cloud-amd64$/) });
  expect(await node.sh("cat /sys/fs/cgroup/kubepods.slice/cgroup.controllers")).toMatch(/\bcpu\b.*\bmemory\b/);
  expect(await node.sh("cat /sys/module/apparmor/parameters/mode")).toBe("enforce");
  expect(await node.sh("findmnt --noheadings --output OPTIONS /run")).toContain("noexec");
}

/** The kubelet gives a node-critical pod -997, and itself -999. */
async function expectLastForOomKiller({ node }) {
  expect(await ofProcess(node, AGENT, "oom_score_adj")).toBe(node.agentIsPod ? "-997" : "-999");
  expect(await ofProcess(node, "^[^ ]*systemd-inhibit ", "oom_score_adj")).toBe("-999");
}

/** In namespaces these are read-only for everyone, so only here does the sandbox show. */
async function expectKernelOutOfReach({ node }) {
  const files = "proc/sys/kernel/panic proc/sysrq-trigger sys/kernel/mm/transparent_hugepage/enabled";
  const writableFor = (pid) => node.sh(`cd /proc/${pid}/root; find ${files} -writable`);
  expect((await writableFor(1)).split("\n")).toEqual(files.split(" "));
  expect(await writableFor(pidOf(AGENT))).toBe("");
}

async function confinementOf({ node }) {
  const confined = (command) => node.trySh(`aa-exec --profile ${DEFAULT_PROFILE} -- ${command}`);
  return {
    workload: await ofProcess(node, "^/bin/sh /bin/workload", "attr/current"),
    agent: await ofProcess(node, AGENT, "attr/current"),
    forbiddenRead: (await confined("head -c1 /proc/kcore")).stderr,
    busCall: (await confined("busctl call org.freedesktop.DBus / org.freedesktop.DBus GetId")).status,
  };
}

const CONFINEMENT = {
  workload: `${DEFAULT_PROFILE} (enforce)`,
  agent: "unconfined",
  forbiddenRead: expect.stringContaining("Permission denied"),
  // Ubuntu's bus would refuse it. If this one ever does, docs/tested.md can promise more.
  busCall: 0,
};

/** It takes some 20 s to load here, and must not be killed for that. */
async function expectFirstStartSucceeded({ node }) {
  const journal = await node.journal(node.agentIsPod ? DEPUTY_UNIT : AGENT_UNIT);
  expect(journal).toContain("Armed");
  expect(journal).not.toContain("Failed with result");
}

let confinement;

hostCases({
  isHost,
  slowness: SLOWNESS,
  volume: false,
  doctor: false,
  whileRunning: async (s) => (confinement = await confinementOf(s)),
  whileOff({ node }) {
    expect(confinement).toEqual(CONFINEMENT);
    expect(node.diskFaults).toEqual([]);
  },
  async onceBack(s) {
    await expectFirstStartSucceeded(s);
    await expectLastForOomKiller(s);
    await expectKernelOutOfReach(s);
  },
});
