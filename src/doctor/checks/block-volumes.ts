import { podName } from "../../plan/pod.ts";
import { counted, someOf } from "../../text/words.ts";
import { pass, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";

/** Raw block volumes, and whatever else is mounted that the agent has no way to release. */
export const checkBlockVolumes: Check = async ({ probes, host, pods }) => {
  const { nodeName, kubeletRootDir } = await host();
  const volumes = await probes.volumes(kubeletRootDir);
  const stuck = volumes.filter((volume) => volume.kind === "unreleasable");
  if (volumes.length === 0) return pass("No raw block volume is in use.");
  if (stuck.length === 0)
    return pass(
      `No raw block volume is in use, and the agent can release the ${counted(volumes.length, "volume")} here.`,
    );

  const { all } = await pods();
  const names = stuck.map(({ name, uses, why }) => {
    const users = all.filter(({ runtimeUid }) => uses.some(({ podUid }) => podUid === runtimeUid)).map(podName);
    return `${name}${users.length > 0 ? ` of ${users.join(" and ")}` : ""} (${why})`;
  });
  return warn(
    `${counted(stuck.length, "volume")} would stay attached, until the node is back or six minutes have passed: ${someOf(names, 3)}.`,
    "Before a planned shutdown, move the pods away:",
    toPaste(`kubectl drain ${nodeName} --ignore-daemonsets`),
    "After any other, and only once the node is really off, this detaches them at once. Remove it when the node is back:",
    toPaste(`kubectl taint node ${nodeName} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute`),
  );
};
