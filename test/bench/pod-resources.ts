// npm run bench:pod. What the DaemonSet's pod uses on a full node, beside that node's kubelet.
import { setTimeout as sleep } from "node:timers/promises";
import { Release } from "../lab/chart.ts";
import { startLab } from "../lab/lab.ts";
import { waitFor } from "../lab/shell.ts";
import { asList, deployment } from "../lab/workloads.ts";
import { measureInLab } from "./in-lab.ts";

const PODS = 110;
const IDLE_SECONDS = 120;

/** Of the process's cgroup, so that probes and helpers count. Memory is the working set, as the kubelet reckons it. */
async function usageOf(node, pattern) {
  const groups = await node.sh(`cat /proc/$(pgrep --oldest --full '${pattern}')/cgroup`);
  const pathIn = (controller) => new RegExp(`^\\d+:[^:]*\\b${controller}\\b[^:]*:(.*)$`, "m").exec(groups)?.[1];
  const read = (file) => node.sh(`cat '/sys/fs/cgroup${file}'`);
  const field = async (file, name) => Number(new RegExp(`^${name} (\\d+)`, "m").exec(await read(file))[1]);
  const unified = /^0::(.*)$/m.exec(groups)?.[1];
  const memory = pathIn("memory") && `/memory${pathIn("memory")}/memory`;
  const [bytes, inactiveBytes, cpuUs] = memory
    ? [
        Number(await read(`${memory}.usage_in_bytes`)),
        await field(`${memory}.stat`, "total_inactive_file"),
        Number(await read(`/cpuacct${pathIn("cpuacct")}/cpuacct.usage`)) / 1000,
      ]
    : [
        Number(await read(`${unified}/memory.current`)),
        await field(`${unified}/memory.stat`, "inactive_file"),
        await field(`${unified}/cpu.stat`, "usage_usec"),
      ];
  return { mib: (bytes - inactiveBytes) / 2 ** 20, cpuUs, atMs: performance.now() };
}

const millicores = (from, to) => (to.cpuUs - from.cpuUs) / (to.atMs - from.atMs);

async function measure() {
  const lab = await startLab({ progress: console.log });
  const [node] = lab.nodes;
  const release = new Release(lab);
  await release.apply();
  await release.waitUntilRolledOut();
  await lab.controlPlane.kubectl(["create", "-f", "-"], asList([deployment("web", { replicas: PODS })]));
  await lab.controlPlane.kubectl(["rollout", "status", "deployment/web"]);

  console.log(`${PODS} pods run; idling for ${IDLE_SECONDS}s`);
  const ofAgent = () => usageOf(node, "^/bin/sh /usr/bin/supervisor");
  const both = () => Promise.all([ofAgent(), usageOf(node, "^/usr/bin/kubelet ")]);
  await sleep(20_000);
  const before = await both();
  await sleep(IDLE_SECONDS * 1000);
  const after = await both();

  // The command is a second Node in the pod, and has exited by the time that pods stop.
  const drill = await release.exec(node, "kubelet-shutdown-agent", "drill", "--confirm=node-a", "--detach");
  if (drill.status !== 0) throw new Error(drill.stdout + drill.stderr);
  await waitFor("the kubelet to stop", async () => !(await node.isActive("kubelet")));
  const during = [];
  do during.push(await sleep(250).then(ofAgent));
  while (!(await node.isActive("kubelet")));

  const row = (pod, kubelet?) => ({
    pod: +pod.toFixed(1),
    ...(kubelet && { "of the kubelet's": +(pod / kubelet).toFixed(2) }),
  });
  console.table({
    "idle memory, MiB": row(after[0].mib, after[1].mib),
    "idle CPU, millicores": row(millicores(before[0], after[0]), millicores(before[1], after[1])),
    "peak memory in a drill, MiB": row(Math.max(...during.map(({ mib }) => mib))),
    "mean CPU in a drill, millicores": row(millicores(during[0], during.at(-1))),
  });
}

await measureInLab(import.meta.url, measure, { withChart: true });
