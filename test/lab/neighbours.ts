import { joinCgroups } from "./cgroups.ts";
import { enclosingLab } from "./namespaces.ts";
import { run } from "./shell.ts";

/**
 * A lab's claim on the processors, against other labs'. No test judges how long set-up takes, but it must not starve:
 * it takes the kernel's locks on cgroups and mounts, which all labs need.
 */
const WEIGHTS = { setUp: 1, test: 2, shutdown: 8 };

/**
 * Keeps what other labs do out of this lab's timings. Call before `startLab`. Returns `during(phase, work)`, which
 * runs `work` with that phase's weight, times `cpuShare`.
 */
export async function keepApartFromOtherLabs({ id, dir, cpuShare = 1 } = enclosingLab()) {
  // The end of each container syncs the whole file system below it, with whatever others have written there.
  await run("mount", ["-t", "tmpfs", "-o", "mode=700,size=100%", "lab", dir]);
  const setCpuWeight = joinCgroups(`ksa-lab-${id}-`);
  return (phase, work) => {
    setCpuWeight(cpuShare * WEIGHTS[phase]);
    return work().finally(() => setCpuWeight(cpuShare * WEIGHTS.test));
  };
}
