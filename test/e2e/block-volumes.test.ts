import { beforeAll, describe, expect, test } from "vitest";
import { lastReport } from "../lab/agent.ts";
import { DIRECT_DRIVER } from "../lab/csi/names.ts";
import { usingDevice } from "../lab/csi/objects.ts";
import { waitFor } from "../lab/shell.ts";
import { pod, statefulSet } from "../lab/workloads.ts";
import { WHOLE_DIARY, withDisks } from "./disks.ts";
import { beginScenario, BOTH_FORMS, explainFailures, shortPeriods, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

const IN_PLACE = { annotations: { "kubelet-shutdown-agent/restart-in-place": "true" } };
const PINNED = { nodeSelector: { "kubernetes.io/hostname": "node-a" } };

let s, disks;

const blockClaim = (name, options?) => disks.claim(name, { volumeMode: "Block", ...options });
const inOrder = (times) => expect(times).toEqual(times.toSorted((a, b) => a - b));

async function begin(config, form, containers, objectsOf) {
  s = await beginScenario(config, form);
  disks = await withDisks(s);
  await s.start(containers + 1, ...(await objectsOf()));
  await disks.noteKubeletsLoops();
}

describe.each(BOTH_FORMS)("with %s", (_, form) => {
  describe("a power-off", () => {
    beforeAll(async () => {
      await begin(undefined, form, 5, async () => [
        ...(await blockClaim("vm")),
        ...(await blockClaim("shared")),
        ...(await blockClaim("direct", { driver: DIRECT_DRIVER })),
        ...(await blockClaim("stays")),
        statefulSet("vm", usingDevice("vm", { onTerm: 1 })),
        pod("quick", usingDevice("shared", { diary: "" })),
        pod("slow", usingDevice("shared", { onTerm: 3 })),
        pod("direct", usingDevice("direct")),
        pod("stays", { ...usingDevice("stays"), ...IN_PLACE }),
      ]);
      await s.powerOff();
    });

    test("has each raw block volume unpublished, unstaged and detached, with no loop device left over it", () => {
      const steps = ["UNPUBLISH", "UNSTAGE", "DETACH"].map((what) => s.at(disks.step(what, "vm")));
      inOrder([s.when("vm", "GONE"), ...steps, s.when("driver", "SIGTERM")]);
      const detaches = ["vm", "shared", "direct"].map((name) => s.all(disks.step("DETACH", name))[0]?.detail);
      expect([detaches, lastReport(s.node).outcome]).toEqual([["clean", "clean", "clean"], "clean"]);
    });

    test("unstages a shared one only after both of its pods", () => {
      const [first, second] = s.all(disks.step("UNPUBLISH", "shared")).map(({ atMs }) => atMs);
      inOrder([s.when("quick", "GONE"), first, s.when("slow", "GONE"), second, s.at(disks.step("UNSTAGE", "shared"))]);
    });

    test("leaves none of them in use, and none of the kubelet's records", async () => {
      const records = s.node.list("/var/lib/kubelet/plugins/kubernetes.io/csi/volumeDevices");
      expect([await disks.inUse(), records]).toEqual([[], ["publish", "staging"]]);
    });

    test("lets the virtual machine run on the other node within a minute, with what it wrote last", async () => {
      const diary = await disks.nextDiary("vm");
      expect(diary).toMatchObject({ node: "node-b", detail: WHOLE_DIARY });
      expect(diary.atMs - s.host("SHUTDOWN")).toBeLessThan(60_000);
    });

    test("is followed by a boot at which a pod that restarts in place, and a new one, find their data whole", async () => {
      await s.boot();
      expect(await disks.nextDiary("stays")).toMatchObject({ uid: s.uid("stays"), detail: WHOLE_DIARY });
      await s.create(pod("again", usingDevice("shared")));
      expect(await disks.nextDiary("again")).toMatchObject({ node: "node-a", detail: WHOLE_DIARY });
      expect(s.all(disks.step("STAGE", "vm"))).toEqual([]);
    });
  });

  test("an agent that is killed at every step of the release still ends it, and the data is whole", async () => {
    await begin(undefined, form, 1, async () => [...(await blockClaim("vm")), statefulSet("vm", usingDevice("vm"))]);
    const loop = await s.node.sh(`echo ${disks.loopOver("vm")}`);
    await s.node.sh(`systemd-run --unit=holder sh -c "exec sleep infinity <${loop}"`);
    const [letUnpublish, letUnstage] = ["unpublish", "unstage"].map((call) => disks.breakCall(call, "vm", "hang"));
    const hangs = () => s.all(disks.step("HANGING", "vm")).length;
    const kill = () => s.killAgentOrDeputy();
    const killAtNextHang = async (before = hangs()) => (
      await waitFor("a call to hang", () => hangs() > before),
      kill()
    );

    await s.powerOff(async () => {
      const autoclear = `cat /sys/block/${loop.replace("/dev/", "")}/loop/autoclear`;
      await waitFor("the loop device's deferred detach", async () => (await s.node.sh(autoclear)) === "1");
      await kill();
      await s.node.sh("systemctl stop holder");
      await killAtNextHang(0);
      letUnpublish();
      await killAtNextHang();
      letUnstage();
      await s.waitForEntry(disks.step("UNSTAGE", "vm"));
      await kill();
    });
    expect(lastReport(s.node).problems.filter(({ step }) => step === "agent").length).toBeGreaterThanOrEqual(3);
    expect(disks.reportOf("vm")).toMatchObject({ result: "released", api: "acknowledged" });
    expect((await s.waitForEntry(disks.step("DETACH", "vm"))).detail).toBe("clean");
    expect(await disks.nextDiary("vm")).toMatchObject({ node: "node-b", detail: WHOLE_DIARY });
  });

  test("after a cancel each pod has its device again with its data whole, however far the release had got", async () => {
    const names = ["released", "published", "staged"];
    await begin(shortPeriods(20, 3), form, 4, async () => [
      ...(await Promise.all([...names, "moved"].map((name) => blockClaim(name)))).flat(),
      ...names.map((name) => pod(name, { ...usingDevice(name), ...IN_PLACE })),
      statefulSet("moved", { ...usingDevice("moved"), ...PINNED }),
    ]);
    const mends = [disks.breakCall("unpublish", "published", "lie"), disks.breakCall("unstage", "staged", "lie")];
    await s.announceInVain();
    await s.waitForEntry({ what: "CANCEL" });
    expect(names.map((name) => disks.reportOf(name).result)).toEqual(["released", "kept", "kept"]);
    for (const mend of mends) mend();

    for (const name of [...names, "moved"])
      expect(await disks.nextDiary(name, 120_000)).toMatchObject({ node: "node-a", detail: WHOLE_DIARY });
    expect((await disks.inUse()).toSorted()).toEqual([...names, "moved"].toSorted());
    expect(s.all({ what: "DETACH" }).filter(({ detail }) => detail !== "clean")).toEqual([]);
  });
});
