import { isBare } from "../../plan/drill.ts";
import { podName } from "../../plan/pod.ts";
import { counted, someOf } from "../../text/words.ts";
import { pass, skip, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";

const MOST_COMMANDS = 5;

export const checkBarePods: Check = async ({ pods }) => {
  const { all, areCurrent } = await pods();
  if (!areCurrent && all.length === 0) return skip("The API does not list the pods, and the agent has saved none.");
  const source = areCurrent ? "" : " That is as the agent last saw them.";
  const bare = all.filter((pod) => isBare(pod) && !pod.deleting);
  if (bare.length === 0) return pass(`No pod here lacks a controller to replace it.${source}`);
  return warn(
    `A shutdown ends ${counted(bare.length, "pod")} for good, with no controller to make another: ${someOf(bare.map(podName))}.${source}`,
    "Run each under a Deployment, StatefulSet or Job. Or save it, to create it again after the shutdown:",
    toPaste(
      ...bare
        .slice(0, MOST_COMMANDS)
        .map(({ namespace, name }) => `kubectl --namespace=${namespace} get pod ${name} --output=yaml > ${name}.yaml`),
    ),
  );
};
