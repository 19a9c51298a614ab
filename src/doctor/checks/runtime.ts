import { describeError } from "../../base/errors.ts";
import { CONTAINERD, KNOWN_RUNTIMES } from "../../host/container-scopes.ts";
import { USUAL_FOLDERS } from "../../plan/distributions.ts";
import { podName } from "../../plan/pod.ts";
import { counted, someOf } from "../../text/words.ts";
import { fail, orError, pass, toPaste, warn } from "../check.ts";
import { ownRuntimeUnit, restartKubelet } from "../distribution-remedies.ts";
import type { Check, Evidence } from "../evidence.ts";
import { configure } from "../remedies.ts";

export const checkRuntime: Check = async (evidence) => {
  const { runtimeEndpoint, installation } = await evidence.host();
  const runtime = `The runtime at ${runtimeEndpoint}`;
  const [sandboxes, { all, areCurrent }] = await Promise.all([orError(evidence.sandboxes()), evidence.pods()]);
  if (sandboxes instanceof Error) {
    return fail(
      `${runtime} does not answer: ${describeError(sandboxes)}. No pod could be stopped.`,
      (await useKubeletsEndpoint(evidence, runtimeEndpoint)) ?? (await restartRuntime(evidence, runtimeEndpoint)),
    );
  }

  const known = new Set(sandboxes.map(({ pod }) => pod.uid));
  // Saved pods may be of an earlier boot.
  if (!areCurrent) return pass(`${runtime} answers, and has ${counted(known.size, "pod")}.`);
  const running = all.filter(({ started, terminal, deleting }) => started && !terminal && !deleting);
  // The runtime is asked again, as a pod may have started since its first answer.
  if (running.some(({ runtimeUid }) => !known.has(runtimeUid))) {
    for (const { pod } of await (await evidence.runtime()).sandboxes()) known.add(pod.uid);
  }
  const unknown = running.filter(({ runtimeUid }) => !known.has(runtimeUid));
  if (running.length === 0) return pass(`${runtime} answers. No pod runs on this node.`);
  if (unknown.length === 0)
    return pass(`${runtime} answers, and knows the node's ${counted(running.length, "running pod")}.`);
  const otherEndpoint = await useKubeletsEndpoint(evidence, runtimeEndpoint);
  const mayAllWait = otherEndpoint === undefined && unknown.every(({ mayBeForgotten }) => mayBeForgotten);
  if (mayAllWait && (await (await evidence.runtime()).forgetsAtBoot())) {
    const waiting = `${unknown.length} of ${counted(running.length, "pod")}`;
    return pass(`${runtime} answers. It has yet to start ${waiting} since the boot: ${someOf(unknown.map(podName))}.`);
  }
  return (known.size === 0 ? fail : warn)(
    `${runtime} does not know ${unknown.length} of ${counted(running.length, "running pod")}: ` +
      `${someOf(unknown.map(podName))}. The agent could not stop such a pod, mark it as ended or release its volumes.`,
    otherEndpoint ??
      `If the kubelet uses another socket, set runtimeEndpoint to it in the agent's configuration. Otherwise the pods' statuses are out of date, so ${restartKubelet(installation)}`,
  );
};

async function restartRuntime({ probes: { systemd }, host }: Evidence, endpoint: string): Promise<string> {
  const facts = await host();
  const ownUnit = ownRuntimeUnit(facts);
  if (ownUnit === facts.kubeletUnit) return `It runs in ${ownUnit}, so ${restartKubelet(facts.installation)}`;
  const { name, units } = KNOWN_RUNTIMES.find(({ socket }) => socket.test(endpoint)) ?? CONTAINERD;
  const states = await Promise.all(units.map((unit) => systemd.property(unit, "LoadState").catch(() => undefined)));
  const unit = ownUnit ?? units[states.indexOf("loaded")] ?? units[0];
  // cri-dockerd fails while Docker is down, and a restart of Docker would stop every container.
  const first = name === "docker" ? ["systemctl start docker.service"] : [];
  return `Restart it, which stops no container:\n${toPaste(...first, `systemctl restart ${unit}`)}`;
}

/** The fix, if the agent is set to another socket than the kubelet. */
async function useKubeletsEndpoint({ probes }: Evidence, endpoint: string): Promise<string | undefined> {
  const { runtimeEndpoint: kubelets = USUAL_FOLDERS.runtimeEndpoint } = await probes
    .kubelet()
    .catch(() => ({ runtimeEndpoint: endpoint }));
  const pathOf = (socket: string): string => socket.replace(/^(unix:\/\/)?(\/var(?=\/run\/))?/, "");
  return pathOf(kubelets) === pathOf(endpoint) ? undefined : configure(`runtimeEndpoint: ${kubelets}`);
}
