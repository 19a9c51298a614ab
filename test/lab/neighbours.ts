import { joinCgroups } from "./cgroups.ts";
import { enclosingLab } from "./namespaces.ts";
import { run } from "./shell.ts";

const PRECEDENCE = 16;

/**
 * Keeps what other labs do out of this lab's timings. Call before `startLab`. Returns a function that runs a timed
 * piece of work with the first claim on the processors.
 */
export async function keepApartFromOtherLabs() {
  const { id, dir } = enclosingLab();
  // The end of each container syncs the whole file system below it, with whatever others have written there.
  await run("mount", ["-t", "tmpfs", "-o", "mode=700,size=100%", "lab", dir]);
  const setCpuWeight = joinCgroups(`ksa-lab-${id}-`);
  return async (work) => {
    setCpuWeight(PRECEDENCE);
    await work().finally(() => setCpuWeight(1));
  };
}
