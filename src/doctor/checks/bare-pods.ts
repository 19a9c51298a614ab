import { KubeDisruptions } from "../../kube/disruptions.ts";
import { isBare } from "../../plan/drill.ts";
import { decideInPlace } from "../../plan/in-place.ts";
import { IN_PLACE_ANNOTATION, type Pod, podName } from "../../plan/pod.ts";
import { jobsAtRisk } from "../../shutdown/jobs-at-risk.ts";
import { counted, someOf } from "../../text/words.ts";
import { pass, skip, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";

const MOST_COMMANDS = 5;
const IGNORE_DISRUPTION = [
  "podFailurePolicy:",
  "  rules:",
  "    - { action: Ignore, onPodConditions: [{ type: DisruptionTarget }] }",
];

/** The work that a shutdown would end for good. */
export const checkBarePods: Check = async ({ probes, signal, pods, host, api, webhooks }) => {
  const { all, areCurrent } = await pods();
  if (!areCurrent && all.length === 0) return skip("The API does not list the pods, and the agent has saved none.");
  const source = areCurrent ? "" : " That is as the agent last saw them, and Jobs are not checked.";
  const ownerless = all.filter((pod) => isBare(pod) && !pod.deleting);
  const cluster = { webhooks: ownerless.length > 0 ? await webhooks().catch(() => []) : [] };
  const inPlaceOf = decideInPlace(all, probes.settings, await host(), cluster);
  const bare = ownerless.filter((pod) => !inPlaceOf(pod));
  const { failing, unread } = await jobsAtRisk(areCurrent ? all : [], new KubeDisruptions(await api()), signal);

  const names = (some: readonly Pod[]): string => someOf(some.map(podName));
  const harms = [
    bare.length > 0 &&
      `A shutdown ends ${counted(bare.length, "pod")} for good, with no controller to make another: ${names(bare)}.`,
    failing.length > 0 && `A shutdown can fail the Job of ${names(failing)} for good.`,
    unread.length > 0 && `The agent may not read whether the Job of ${names(unread)} would fail for good.`,
  ].filter(Boolean);
  if (harms.length === 0) return pass(`No pod here lacks a controller to replace it.${source}`);
  return warn(
    harms.join(" ") + source,
    ...(bare.length > 0 ? forBarePods(bare) : []),
    ...(failing.length > 0
      ? [
          "Raise such a Job's backoffLimit, or put this first in its spec, with restartPolicy: Never:",
          toPaste(...IGNORE_DISRUPTION),
        ]
      : []),
    ...(unread.length > 0 ? ['Grant the reads that "reader-role" names.'] : []),
  );
};

function forBarePods(bare: readonly Pod[]): string[] {
  const save = ({ namespace, name }: Pod): string =>
    `kubectl --namespace=${namespace} get pod ${name} --output=yaml > ${name}.yaml`;
  return [
    `Run each under a Deployment, StatefulSet or Job. With restartPolicy: Always, the annotation ${IN_PLACE_ANNOTATION} ` +
      "keeps it too. Or save it, to create it again after the shutdown:",
    toPaste(...bare.slice(0, MOST_COMMANDS).map(save)),
  ];
}
