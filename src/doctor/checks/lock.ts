import { describeError } from "../../base/errors.ts";
import { LOCK_UNIT } from "../../host/logind.ts";
import { AGENT_UNIT } from "../../host/systemd.ts";
import { fail, orError, pass, skip, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { AGENT, configure, restartAgent, showPodLog } from "../remedies.ts";

const SHOW_LOG = `journalctl --unit=${AGENT} --unit=${LOCK_UNIT} --lines=20 --no-pager`;

/** The lock alone proves nothing: that of a dead agent lingers for a minute or two. */
export const checkLock: Check = async ({ probes: { logind, systemd, agent, settings, pod }, systemdVersion }) => {
  await systemdVersion();
  const [isLocked, answers, state, loadState, fileState, status] = await Promise.all([
    orError(logind.isLocked()),
    agent.answers(),
    ...["ActiveState", "LoadState", "UnitFileState"].map(async (name) =>
      String(await systemd.property(AGENT_UNIT, name)),
    ),
    systemd.property(AGENT_UNIT, "StatusText", "Service").then(String),
  ]);
  if (isLocked instanceof Error) {
    return fail(
      `logind does not answer, so a shutdown would not wait for the agent: ${describeError(isLocked)}.`,
      "Restart it:",
      toPaste("systemctl restart systemd-logind"),
    );
  }
  if (!isLocked && (await logind.isPreparing())) return skip("A shutdown is under way, and logind grants no lock now.");

  if (pod && loadState === "loaded") {
    return fail(
      `${AGENT_UNIT} is installed on this host, so this pod's agent does nothing.`,
      "Keep the DaemonSet off this node, or remove the package there:",
      toPaste(`apt remove ${AGENT}`),
    );
  }
  if (pod && !(answers && isLocked)) {
    return fail(
      isLocked
        ? "The lock is held, but this pod's agent does not answer on its socket. It may be starting, overloaded or hung."
        : "This pod's agent is not armed, so a shutdown would not wait.",
      "Its log says why:",
      showPodLog(pod),
    );
  }
  if (!answers && state !== "active") {
    const effect = isLocked
      ? "Its lock lingers for a minute or two, but nothing would stop the pods."
      : "Nothing holds a shutdown back.";
    if (loadState === "not-found") {
      return fail(
        `${AGENT_UNIT} is not installed. ${effect}`,
        "Install the package:",
        toPaste(`apt install ./${AGENT}_*.deb`),
      );
    }
    return fail(
      `The agent is not running (${AGENT_UNIT} is ${loadState === "masked" ? loadState : state}). ${effect}`,
      "Start it, now and at every boot:",
      toPaste(...(loadState === "masked" ? [`systemctl unmask ${AGENT}`] : []), `systemctl enable --now ${AGENT}`),
      ...(state === "inactive" ? [] : ["If it fails again, its log says why:", toPaste(SHOW_LOG)]),
    );
  }
  if (!isLocked) {
    const cause = status?.startsWith("Not armed") ? ` ${status}.` : "";
    return fail(
      `The agent runs, but ${LOCK_UNIT} holds no lock, so a shutdown would not wait.${cause}`,
      restartAgent(),
      "If it still takes no lock, its log says why:",
      toPaste(SHOW_LOG),
    );
  }
  if (!answers)
    return warn(
      "A shutdown would wait, but the agent does not answer on its socket. It may hang, and stop no pod.",
      restartAgent(),
    );
  if (settings.observeOnly || (state === "active" && status?.startsWith("Observing"))) {
    return warn(
      "observeOnly is set, so the agent only reports a shutdown, and stops no pod.",
      configure("observeOnly: false"),
    );
  }
  if (fileState === "disabled") {
    return warn(
      `The agent is armed now, but ${AGENT_UNIT} is disabled, so it will not start at the next boot.`,
      "Enable it:",
      toPaste(`systemctl enable ${AGENT}`),
    );
  }
  const { deputyFault } = (pod && (await agent.troubles())) ?? {};
  if (pod && deputyFault) {
    return warn(
      `The agent is armed now, but nothing stands in for it at boot, in an upgrade or after a crash: ${deputyFault}.`,
      "Correct that on the host and replace the pod, or set the chart's deputy.enabled to false:",
      toPaste(`kubectl --namespace=${pod.namespace} delete pod ${pod.name}`),
    );
  }
  return pass(`The agent is armed: a shutdown waits for it, as ${LOCK_UNIT} holds its delay lock.`);
};
