import { beforeAll, describe, expect, test } from "vitest";
import { using, usingDevice } from "../lab/csi/objects.ts";
import { pod } from "../lab/workloads.ts";
import { withDisks } from "./disks.ts";
import { beginScenario, BOTH_FORMS, explainFailures, shortPeriods } from "./scenario.ts";

explainFailures();

/** The runtime and the kubelet share a mount namespace whose mounts do not reach the host's, as under KUBENSMNT. */
const DROP_INS = {
  containerd: "PrivateMounts=yes\nExecStartPost=/bin/ln -sf /proc/${MAINPID}/ns/mnt /run/runtime-mnt",
  kubelet:
    "ExecStart=\nExecStart=/usr/bin/nsenter --mount=/run/runtime-mnt /usr/bin/kubelet " +
    "$KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS",
};

let s, disks, isApart;

describe.each(BOTH_FORMS)("a power-off with %s and a kubelet whose mounts PID 1 cannot see", (_, form) => {
  let seenByHost;

  beforeAll(async () => {
    s = await beginScenario(shortPeriods(4, 4), form);
    if (!isApart) {
      for (const [unit, text] of Object.entries(DROP_INS))
        s.node.write(`/etc/systemd/system/${unit}.service.d/90-namespace.conf`, `[Service]\n${text}\n`);
      await s.powerOff();
      await s.boot();
      isApart = true;
    }
    disks = await withDisks(s);
    await s.start(
      5,
      ...(await disks.claim("db")),
      ...(await disks.claim("vm", { volumeMode: "Block" })),
      ...(await disks.claim("lying")),
      ...(await disks.claim("copied")),
      ...["db", "lying", "copied"].map((name) => pod(name, using(name, { subPath: "sub" }))),
      pod("vm", usingDevice("vm")),
    );
    await disks.noteKubeletsLoops();
    disks.breakCall("unstage", "lying", "lie");
    const target = `/var/lib/kubelet/pods/${s.uid("copied")}/volumes/kubernetes.io~csi/*/mount`;
    await s.node.sh(`mkdir -p /mnt/backup; nsenter --mount=/run/runtime-mnt mount --bind ${target} /mnt/backup`);
    seenByHost = await s.node.sh("grep -e /var/lib/kubelet/ -e /mnt/backup /proc/1/mountinfo || true");
    await s.powerOff();
  });

  test("a volume with a subPath, and a raw block one, are unmounted there before they are detached", async () => {
    expect(seenByHost).toBe("");
    for (const name of ["db", "vm"])
      expect([name, (await s.waitForEntry(disks.step("DETACH", name))).detail]).toEqual([name, "clean"]);
  });

  test("one that stays mounted there is not declared free", async () => {
    expect(await disks.inUse()).toEqual(["lying", "copied"]);
    expect(disks.reportOf("lying").reason).toContain("globalmount is still mounted");
    expect(disks.reportOf("copied").reason).toContain("also mounted at /mnt/backup");
  });
});
