/** Whether the agent would still run its sequence in a shutdown that bypasses logind. */
import { type HostFiles, SYSTEMD_FOLDERS } from "../host/files.ts";
import { AGENT_UNIT } from "../host/systemd.ts";
import { counted } from "../text/words.ts";
import { toPaste } from "./check.ts";
import type { Evidence } from "./evidence.ts";
import { AGENT } from "./remedies.ts";

const DROP_IN = `system/cri-containerd-.scope.d/${AGENT}.conf`;
const ORDERING = `Before=${AGENT_UNIT}`;
const SYSTEMD_DRIVER =
  "Use containerd with the systemd cgroup driver: set SystemdCgroup = true in /etc/containerd/config.toml, and " +
  "cgroupDriver: systemd for the kubelet. Drain the node before you change them. Until then, shut down only with:";

export type Fallback =
  | { readonly covers: true; readonly proof: string }
  | { readonly covers: false; readonly gap: string; readonly fix: string };

export async function judgeFallback({ probes: { systemd, files, pod }, runtime }: Evidence): Promise<Fallback> {
  if (pod) {
    const fix = `Install the Debian package instead of the DaemonSet, or shut down only with:\n${toPaste("systemctl poweroff")}`;
    return { covers: false, gap: "the agent runs in a pod, which systemd stops with all the others", fix };
  }
  if ((await systemd.property(AGENT_UNIT, "ActiveState")) !== "active") {
    const fix = `Start the agent:\n${toPaste(`systemctl enable --now ${AGENT}`)}`;
    return { covers: false, gap: `the agent does not run as ${AGENT_UNIT}`, fix };
  }
  const runningScopes = async (): Promise<string[]> =>
    (await (await runtime()).containers())
      .filter(({ state }) => state === "running")
      .map(({ id }) => `cri-containerd-${id}.scope`);

  const earlier = await runningScopes();
  // systemd lists a scope's Before= as an After= of the agent, so one answer covers them all.
  const ordered = (await systemd.property(AGENT_UNIT, "After")) as string[];
  // A container that has come or gone in between proves nothing.
  const scopes = (await runningScopes()).filter((scope) => earlier.includes(scope));
  const exposed = scopes.filter((scope) => !ordered.includes(scope));
  const share = `${exposed.length} of ${counted(scopes.length, "container")}`;

  if (exposed[0] !== undefined && (await systemd.isDown(exposed[0]))) {
    const fix = `${SYSTEMD_DRIVER}\n${toPaste("systemctl poweroff")}`;
    return { covers: false, gap: `systemd has no unit (cri-containerd-*.scope) for ${share}`, fix };
  }
  if (scopes.length > 0 && exposed.length === 0) {
    return {
      covers: true,
      proof: `systemd keeps ${counted(scopes.length, "running container")} up until the agent is done`,
    };
  }
  const isInstalled = await hasDropIn(files);
  if (exposed.length === 0 && isInstalled) {
    return {
      covers: true,
      proof: "systemd is set to keep containers up for the agent, though no container runs to confirm that",
    };
  }
  const file = `/etc/systemd/${DROP_IN}`;
  const install = [`rm -f ${file}`, `printf '[Unit]\\n${ORDERING}\\n' | install -D -m 644 /dev/stdin ${file}`];
  return {
    covers: false,
    gap:
      exposed.length > 0
        ? `systemd would stop ${share} at once`
        : "the file that has systemd keep containers up for the agent is missing",
    fix: `Have systemd keep containers up until the agent is done:\n${toPaste(...(isInstalled ? [] : install), "systemctl daemon-reload")}`,
  };
}

/** For a check that has found such a shutdown: a sentence on what becomes of the pods. Never rejects. */
export async function judgeBypass(evidence: Evidence): Promise<{ covers: boolean; outcome: string }> {
  const fallback = await judgeFallback(evidence).catch(() => undefined);
  if (!fallback) return { covers: false, outcome: "doctor cannot tell whether the agent would still stop the pods." };
  const outcome = fallback.covers
    ? "The agent still stops the pods in order, but host services that they need may stop before them."
    : `The pods would not stop in order, because ${fallback.gap}.`;
  return { covers: fallback.covers, outcome };
}

async function hasDropIn(files: HostFiles): Promise<boolean> {
  const texts = await Promise.all(SYSTEMD_FOLDERS.map((folder) => files.read(`${folder}/${DROP_IN}`)));
  return (
    texts
      .find((text) => text !== undefined)
      ?.split("\n")
      .includes(ORDERING) === true
  );
}
