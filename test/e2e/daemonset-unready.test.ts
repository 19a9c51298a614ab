import { expect, test } from "vitest";
import {
  AGENT_UNIT,
  agentLocks,
  agentLog,
  lockHolder,
  STATE_DIR,
  waitUntilArmed,
  waitUntilDeputyArmed,
} from "../lab/agent.ts";
import { RELEASE } from "../lab/chart.ts";
import { waitFor } from "../lab/shell.ts";
import { conditionOf } from "../lab/timeline.ts";
import { pod } from "../lab/workloads.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

/** Waits until node-a's pod says `cause` in an Event, as kubectl describe shows it. Its log must say so too. */
async function expectUnready(s, cause) {
  const told = async () => {
    const { metadata } = await s.release.podOn(s.node);
    return s.release.kubectl("get", "events", `--field-selector=involvedObject.uid=${metadata.uid}`);
  };
  await expect.poll(() => told().catch(String), { timeout: 60_000, interval: 1000 }).toMatch(cause);
  const readiness = async () => conditionOf(await s.release.podOn(s.node), "Ready").status;
  await expect.poll(readiness, { timeout: 20_000 }).toBe("False");
  expect(await agentLog(s.node)).toMatch(cause);
}

/** Gives the pods another folder in the bus's place. The node's own bus is the lab's way in, so it has to stay. */
async function withBusFolder(s, path) {
  const mount = (path) => {
    const patch = { spec: { template: { spec: { volumes: [{ name: "bus", hostPath: { path } }] } } } };
    return s.release.kubectl("patch", "daemonset", RELEASE, "--patch", JSON.stringify(patch));
  };
  s.afterwards(() => s.release.uninstall());
  await mount(path);
}

test("with no bus socket the pod is not ready and says why, and it arms once there is one", async () => {
  const s = await beginScenario(undefined, { asPod: true });
  await withBusFolder(s, "/run/no-bus");
  await expectUnready(s, /Not armed: the host has no system bus at \/run\/dbus\/system_bus_socket/);
  await waitUntilDeputyArmed(s.node);
  await s.node.sh("ln /run/dbus/system_bus_socket /run/no-bus/");
  s.afterwards(() => s.node.sh("rm /run/no-bus/system_bus_socket"));
  await waitUntilArmed(s.node);
});

test.each([
  ["hangs up on it", '<policy context="default"><deny user="*"/></policy>', /bus closed|ECONNRESET|EPIPE/],
  // AppArmor's refusal has this form.
  ["answers its Hello with an error", '<limit name="max_connections_per_user">0</limit>', /maximum number/],
])("with a bus that %s, the pod is not ready and says why", async (_, rule, cause) => {
  const s = await beginScenario(undefined, { asPod: true });
  s.node.write(
    "/opt/refusing-bus.conf",
    `<busconfig><listen>unix:path=/run/refusing-bus/system_bus_socket</listen><auth>EXTERNAL</auth>
     <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/></policy>${rule}</busconfig>`,
  );
  await s.node.sh(`
    mkdir -p /run/refusing-bus
    systemd-run --unit=refusing-bus dbus-daemon --nofork --config-file=/opt/refusing-bus.conf`);
  s.afterwards(() => s.node.sh("systemctl stop refusing-bus"));
  await withBusFolder(s, "/run/refusing-bus");
  await expectUnready(s, /Not armed: the system bus refuses this pod.*AppArmor/);
  expect(await agentLog(s.node)).toMatch(cause);
});

test("the pod makes way for the unit and says so, and takes the node back when the package is purged", async () => {
  const s = await beginScenario(undefined, { asPod: true });
  await s.start(1, pod("web"));
  s.afterwards(() => s.node.sh("dpkg --purge kubelet-shutdown-agent"));
  await s.node.sh("dpkg --install /opt/agent.deb");
  await expectUnready(s, /Not armed: kubelet-shutdown-agent\.service is installed on this host/);
  const unitStatus = () => s.node.sh(`systemctl show --property=StatusText --value ${AGENT_UNIT}`);
  await expect.poll(unitStatus, { timeout: 30_000 }).toMatch(/^Armed/);
  expect(await s.node.sh("busybox wget -qO- http://127.0.0.1:10263/readyz")).toMatch(/^Armed/);

  // A pod that comes and goes beside the unit takes nothing of the unit's away.
  const holder = await lockHolder(s.node);
  await s.release.kubectl("delete", "pod", (await s.release.podOn(s.node)).metadata.name);
  await expectUnready(s, /is installed on this host/);
  expect([await lockHolder(s.node), await s.node.logindLimitSeconds()]).toEqual([holder, 100]);

  await s.node.sh("dpkg --purge kubelet-shutdown-agent");
  await s.release.waitUntilRolledOut();
  await waitFor("the pod's state on the host", () => s.node.read(`${STATE_DIR}/pods.json`).includes(s.uid("web")));
  expect([(await agentLocks(s.node)).length, await s.node.logindLimitSeconds(), s.touches()]).toEqual([1, 100, []]);
});

test.each([
  [
    "--root-dir=/data/kubelet",
    /does not see the host's \/data\/kubelet\/pods; set the chart's value config\.kubeletRootDir/,
  ],
  ["--container-runtime-endpoint=unix:///var/run/cri.sock", /does not see the host's \/var\/run; .*runtimeEndpoint/],
])("beside a kubelet with %s the pod is not ready, and names the value to set", async (flag, cause) => {
  const s = await beginScenario(undefined, { asPod: true });
  await s.amendUnit("kubelet.service", `[Service]\nEnvironment=KUBELET_EXTRA_ARGS=${flag}`);
  await s.signalAgent("KILL");
  s.afterwards(() => s.release.uninstall());
  await expectUnready(s, cause);
});
