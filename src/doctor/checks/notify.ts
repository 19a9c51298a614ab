/** Sends nothing, and shows neither an address nor its file's path. Never fails, since a shutdown goes on without a notice. */
import { NotSent } from "../../notify/not-sent.ts";
import { counted } from "../../text/words.ts";
import { orError, pass, skip, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { AGENT } from "../remedies.ts";

export const checkNotify: Check = async ({ probes: { settings, pod, addressOf } }) => {
  if (settings.notify.length === 0) return skip("No address for notices is configured.");

  const answers = await Promise.all(settings.notify.map((target) => orError(addressOf(target, pod !== undefined))));
  const faults = answers.flatMap((answer, at) => {
    if (answer instanceof NotSent) return [{ entry: `entry ${at + 1} of notify`, error: answer }];
    if (answer instanceof Error) throw answer;
    return [];
  });
  const test = `${AGENT} notify test`;
  if (faults.length === 0)
    return pass(`The agent has ${counted(answers.length, "receiver")} for notices. doctor sends none; ${test} does.`);
  return warn(
    faults.map(({ entry, error }) => `No notice can go to ${entry}: ${error.message}.`).join(" "),
    ...faults.map(({ entry, error }) => `For ${entry}: ${error.fix}`),
    "Then send a notice, to try it:",
    toPaste(pod ? `kubectl --namespace=${pod.namespace} exec ${pod.name} -- ${test}` : test),
  );
};
