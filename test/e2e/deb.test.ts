import { beforeAll, describe, expect, test } from "vitest";
import { SETTINGS_FILE } from "../../src/base/paths.ts";
import {
  AGENT_UNIT,
  CONFIG_FILE,
  installAgent,
  STATE_DIR,
  statusLine,
  tracesOf,
  waitUntilArmed,
} from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { container, deployment, pod, statefulSet } from "../lab/workloads.ts";
import { expectInService, ksa } from "./operator.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const PACKAGE = "kubelet-shutdown-agent";
const unitProperty = (node, name, unit = AGENT_UNIT) => node.sh(`systemctl show --property=${name} --value ${unit}`);

describe("the package's life on a node with running pods", () => {
  const EDITED = "# mine\nshutdownGracePeriod: 90s\n";
  let s, kubeletPid;
  const expectUntouched = async () =>
    expect([s.touches(), await unitProperty(s.node, "MainPID", "kubelet")]).toEqual([[], kubeletPid]);

  beforeAll(async () => {
    s = await beginScenario();
    s.afterwards(() =>
      s.node.sh(`dpkg --purge ${PACKAGE}; rm -f /opt/next.deb ${CONFIG_FILE}`).then(() => installAgent(s.node)),
    );
    await s.node.sh(`dpkg --purge ${PACKAGE}; rm -rf /etc/${PACKAGE}`);
    await s.start(3, deployment("web"), statefulSet("db"), pod("bare"));
    kubeletPid = await unitProperty(s.node, "MainPID", "kubelet");
  });

  test("installing arms the agent, on a node with no Node or compiler", async () => {
    await installAgent(s.node);
    expect((await s.node.trySh("which node npm cc")).stdout).toBe("");
    expect(await s.node.sh(`setpriv --reuid=nobody ${PACKAGE} config check`)).toContain("the defaults apply");
    expect(await s.node.sh(`systemd-analyze verify --man=no ${AGENT_UNIT} 2>&1 | grep ${PACKAGE} || true`)).toBe("");
    await expectInService(s.node);
    await expectUntouched();
  });

  test("the agent runs in its sandbox, and it and its lock are the OOM killer's last choice", async () => {
    const pid = await unitProperty(s.node, "MainPID");
    const status = await s.node.sh(`cat /proc/${pid}/status`);
    expect(status).toMatch(/^NoNewPrivs:\t1$/m);
    expect(status).toMatch(/^Seccomp:\t2$/m);
    expect(status).toMatch(/^CapBnd:\t0000000000280402$/m);
    expect((await s.node.trySh(`touch /proc/${pid}/root/etc/written`)).stderr).toContain("Read-only file system");
    const { bootID } = (await s.node.object()).status.nodeInfo;
    await expect.poll(() => JSON.parse(s.node.read(`${STATE_DIR}/boot.json`)).bootId).toBe(bootID);
    // A lab node may not lower a score, so this shows only what systemd was asked for.
    for (const unit of [AGENT_UNIT, `${PACKAGE}-lock`])
      expect(await unitProperty(s.node, "OOMScoreAdjust", unit)).toBe("-999");
  });

  test("an upgrade asks nothing, keeps an edited configuration and starts the new program with it", async () => {
    s.node.write(CONFIG_FILE, EDITED);
    const before = await unitProperty(s.node, "MainPID");
    await s.node.sh(`
      cd $(mktemp -d)
      dpkg-deb --raw-extract /opt/agent.deb next
      sed -i 's/^Version: .*/&+1/' next/DEBIAN/control
      dpkg-deb -Znone --build next /opt/next.deb
      rm -r next
      apt-get install --yes /opt/next.deb </dev/null`);
    await waitUntilArmed(s.node);
    expect(await s.node.sh(`dpkg-query --show ${PACKAGE}`)).toMatch(/\+1$/);
    expect(await unitProperty(s.node, "MainPID")).not.toBe(before);
    expect([s.node.read(CONFIG_FILE), await statusLine(s.node)]).toEqual([EDITED, expect.stringContaining("130s")]);
    await expectUntouched();
  });

  test("removing leaves no lock, timer, drop-in or mark, and keeps the configuration and the state", async () => {
    await expect
      .poll(() => tracesOf(s.node), { timeout: 30_000 })
      .toEqual(expect.arrayContaining(["lock", "raised limit", `${PACKAGE}/status`]));
    await s.node.sh(`apt-get remove --yes ${PACKAGE}`);
    await expect.poll(() => tracesOf(s.node), { timeout: 5000 }).toEqual([]);
    expect([s.node.read(CONFIG_FILE), s.node.list(STATE_DIR)]).toEqual([EDITED, expect.arrayContaining(["pods.json"])]);
    await expectUntouched();
  });

  test("purging leaves only the admin's own file", async () => {
    await s.node.sh(`apt-get purge --yes ${PACKAGE}`);
    const left = await s.node.sh(
      `find /etc /usr /var/lib /run -xdev -name containerd -prune -o -name '*${PACKAGE}*' -print | xargs -I@ find @ ! -type d`,
    );
    expect(left).toBe(CONFIG_FILE);
    expect(s.node.list("/var/lib")).not.toContain(PACKAGE);
    await expectUntouched();
  });
});

/** The agent dies for good in mid-drill: the kubelet is stopped, and the node is cordoned. */
async function strandNode() {
  const s = await beginScenario();
  await s.start(2, pod("bystander"), deployment("web", { containers: [container("main")] }));
  expect((await ksa(s.node, "drill --confirm node-a --selector app=web --hold 5m --detach")).status).toBe(0);
  await s.waitForEntry({ what: "GONE", uid: s.uid("web") });
  await s.killAgentForGood();
  s.afterwards(() => installAgent(s.node));
  expect(await tracesOf(s.node)).toEqual(expect.arrayContaining(["lock", "cordon", `${PACKAGE}-recover.timer`]));
  expect(await s.node.isActive("kubelet")).toBe(false);
  return s;
}

test.each([
  ["the agent's last settings", "true"],
  ["the defaults, if those are lost too", `rm ${SETTINGS_FILE}*`],
])("removal with a broken configuration returns a node that a dead agent had left cordoned, by %s", async (_, harm) => {
  const s = await strandNode();
  await s.node.sh(harm);
  s.node.write(CONFIG_FILE, "shutdownGracePeriod: soon\n");
  s.afterwards(() => s.node.remove(CONFIG_FILE));
  await s.node.sh(`apt-get remove --yes ${PACKAGE}`);
  await expect.poll(() => tracesOf(s.node), { timeout: 5000 }).toEqual([]);
  expect(await s.node.isActive("kubelet")).toBe(true);
  expect(s.all({ uid: s.uid("bystander"), what: "SIGTERM" })).toEqual([]);
});

test("removal with no way to the API gives the kubelet back, and says what it could not undo", async () => {
  const s = await strandNode();
  await s.node.cutOffApi();
  s.afterwards(() => s.node.reconnectApi());
  const { status, stderr } = await s.node.trySh(`dpkg --remove ${PACKAGE}`);
  expect([status, stderr]).toEqual([0, expect.stringMatching(/not removed: any cordon.*kubectl uncordon/s)]);
  await waitFor("the kubelet", () => s.node.isActive("kubelet"));
  expect((await tracesOf(s.node)).filter((trace) => /lock|timer|limit|\.conf/.test(trace))).toEqual([]);
});

test("cleanup refuses while an agent runs, and starts no kubelet that an admin has stopped", async () => {
  const s = await beginScenario();
  expect(await ksa(s.node, "cleanup")).toMatchObject({ status: 1, stderr: expect.stringContaining("stop it first") });
  await expectInService(s.node);
  s.afterwards(() => s.node.sh("systemctl start kubelet"));
  await s.node.sh(`systemctl stop kubelet ${AGENT_UNIT}`);
  expect(await ksa(s.node, "cleanup -o json")).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('"cleaned": true'),
  });
  expect(await s.node.isActive("kubelet")).toBe(false);
});
