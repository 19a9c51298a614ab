import { counted, someOf } from "../../text/words.ts";
import { findStuck, type Stuck } from "../../volumes/stuck.ts";
import { pass, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";

/** Whatever is in use that the agent has no way to release. */
export const checkBlockVolumes: Check = async ({ probes, host, pods }) => {
  const { nodeName, kubeletRootDir } = await host();
  const [volumes, { all }] = await Promise.all([probes.volumes(kubeletRootDir), pods()]);
  const stuck = findStuck(all, volumes);
  if (stuck.length === 0) {
    return pass(
      volumes.length === 0
        ? "No volume needs releasing."
        : `The agent can release the ${counted(volumes.length, "volume")} here.`,
    );
  }

  const namesOf = (wanted: Stuck["kind"]): string[] =>
    stuck.filter(({ kind }) => kind === wanted).map(({ description }) => description);
  const [disks, claims] = [namesOf("volume"), namesOf("device")];
  const ofDisks = `The agent cannot release ${counted(disks.length, "volume")}, which would stay attached until the node is back or six minutes have passed`;
  const ofClaims = `The devices of ${counted(claims.length, "claim")} would stay prepared until the node is off`;
  const forceDetach = [
    "After an unplanned one, this taint detaches the volumes at once. Add it only when the node is really off, and remove it when the node is back:",
    toPaste(`kubectl taint node ${nodeName} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute`),
  ];
  return warn(
    [
      ...(disks.length > 0 ? [`${ofDisks}: ${someOf(disks, 3)}.`] : []),
      ...(claims.length > 0 ? [`${ofClaims}: ${someOf(claims, 3)}.`] : []),
    ].join(" "),
    "Before a planned shutdown, move the pods away:",
    toPaste(`kubectl drain ${nodeName} --ignore-daemonsets`),
    ...(disks.length > 0 ? forceDetach : []),
  );
};
