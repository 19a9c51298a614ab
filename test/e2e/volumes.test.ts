import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "vitest";
import { AGENT_UNIT, lastReport } from "../lab/agent.ts";
import { PLAIN_DRIVER } from "../lab/csi/names.ts";
import { using, usingDevice } from "../lab/csi/objects.ts";
import { waitFor } from "../lab/shell.ts";
import { pod, statefulSet } from "../lab/workloads.ts";
import { LONG_NAME, WHOLE_DIARY, withDisks } from "./disks.ts";
import { beginScenario, BOTH_FORMS, explainFailures, shortPeriods, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

let s, disks;

const reportOf = (name) => disks.reportOf(name);
const nextDiary = (app) => disks.nextDiary(app);

describe.each(BOTH_FORMS)("a power-off with %s and healthy volumes", (_, form) => {
  beforeAll(async () => {
    s = await beginScenario(undefined, form);
    disks = await withDisks(s);
    const inline = { name: "data", csi: { driver: PLAIN_DRIVER } };
    await s.start(
      7,
      ...(await disks.claim("db")),
      ...(await disks.claim("shared")),
      ...(await disks.claim("long")),
      ...(await disks.claim("plain", { driver: PLAIN_DRIVER })),
      statefulSet("db", using("db", { subPath: "db", onTerm: 1 })),
      pod("quick", using("shared", { subPath: "quick" })),
      pod("slow", using("shared", { subPath: "slow", onTerm: 4 })),
      pod("long", using("long", { subPath: "long", name: LONG_NAME })),
      pod("plain", using("plain")),
      pod("inline", { ...using("none"), volumes: [inline] }),
    );
    // This kernel has no NFS, so a tmpfs stands where the kubelet would have mounted it.
    const nfs = `/var/lib/kubelet/pods/${s.uid("quick")}/volumes/kubernetes.io~nfs/share`;
    await s.node.sh(`mkdir -p ${nfs} && mount -t tmpfs server:/share ${nfs}`);
    // A service whose mounts do not follow the host's keeps a copy of each.
    await s.node.sh("systemd-run unshare --mount --propagation private sleep infinity");
    // The last unmount is slow, so that the driver does not outlive it by luck.
    const letUnstage = disks.breakCall("unstage", "shared", "hang");
    await s.powerOff(async () => {
      await s.waitForEntry({ what: "GONE", uid: s.uid("slow") });
      await sleep(2000);
      letUnstage();
    });
  });

  test("a StatefulSet's volume with a subPath is unmounted, unstaged and detached before the host is off", () => {
    const steps = ["UNPUBLISH", "UNSTAGE", "DETACH"].map((what) => s.at(disks.step(what, "db")));
    const times = [s.when("db", "GONE"), ...steps, s.host("UNLOCKED")];
    expect(times).toEqual(times.toSorted((a, b) => a - b));
  });

  test("its pod runs on the other node within a minute, with what it wrote last", async () => {
    const diary = await nextDiary("db");
    expect(diary).toMatchObject({ node: "node-b", detail: WHOLE_DIARY });
    expect(diary.atMs - s.host("SHUTDOWN")).toBeLessThan(60_000);
  });

  test("no volume was mounted anywhere when it was detached, and each file system is clean", async () => {
    for (const name of ["db", "shared", "long"]) {
      expect([name, (await s.waitForEntry(disks.step("DETACH", name))).detail]).toEqual([name, "clean"]);
    }
    expect(await disks.inUse()).toEqual([]);
  });

  test("a shared volume leaves each pod as that pod stops, and is unstaged only after both", () => {
    const [first, second] = s.all(disks.step("UNPUBLISH", "shared")).map(({ atMs }) => atMs);
    const times = [
      s.when("quick", "GONE"),
      first,
      s.when("slow", "GONE"),
      second,
      s.at(disks.step("UNSTAGE", "shared")),
    ];
    expect(times).toEqual(times.toSorted((a, b) => a - b));
  });

  test("the driver's pod outlives the last unmount, though its priority is 0", () => {
    expect(s.stopped("driver").spec.priority).toBe(0);
    expect(s.when("driver", "SIGTERM")).toBeGreaterThan(s.at(disks.step("UNSTAGE", "shared")));
  });

  test("the report has every volume: also one that is not staged, an inline one and a network mount", () => {
    const { outcome, volumes } = lastReport(s.node);
    expect([outcome, volumes.map(({ result }) => result)]).toEqual(["clean", Array(6).fill("released")]);
    expect(reportOf("db")).toMatchObject({ pods: [`${s.namespace}/db-0`], api: "acknowledged" });
    expect([reportOf("data").pods, reportOf("share").pods]).toEqual([
      [`${s.namespace}/inline`],
      [`${s.namespace}/quick`],
    ]);
    expect(s.all(disks.step("UNPUBLISH", "plain"))).toHaveLength(1);
  });

  test("after the boot the kubelet mounts nothing of them by itself, and a new pod finds the data whole", async () => {
    await s.boot();
    await s.waitForEntry({ what: "START", node: "node-a", sinceMs: s.host("BOOT") });
    await s.create(pod("again", using("shared", { subPath: "slow" })));
    expect(await nextDiary("again")).toMatchObject({ node: "node-a", detail: WHOLE_DIARY });
    expect(["db", "long"].flatMap((name) => s.all(disks.step("STAGE", name)))).toEqual([]);
  });
});

describe.each(BOTH_FORMS)("a power-off with %s and volumes that cannot be released", (_, form) => {
  const STUCK = {
    hanging: /unpublish (did not end in time|failed after [3-9])/,
    lying: /globalmount is still mounted/,
    busy: /NodeUnstageVolume .*busy/s,
    "busy-subpath": /volume-subpaths.* is still mounted/,
    elsewhere: /also mounted at \/mnt\/backup/,
    sandboxed: /also mounted at \/srv\/backup/,
    "raw-open": /a program has \/dev\/loop\d+ open/,
    "raw-mounted": /also mounted at \/mnt\/guest/,
  };
  let inUse;

  beforeAll(async () => {
    s = await beginScenario(shortPeriods(4, 3), form);
    disks = await withDisks(s);
    const objects = [];
    for (const name of ["healthy", ...Object.keys(STUCK)]) {
      const isRaw = name.startsWith("raw");
      objects.push(...(await disks.claim(name, { volumeMode: isRaw ? "Block" : "Filesystem" })));
      objects.push(pod(name, isRaw ? usingDevice(name) : using(name, { subPath: "sub" })));
    }
    await s.start(10, ...objects);

    await disks.noteKubeletsLoops();
    disks.breakCall("unpublish", "hanging", "hang");
    disks.breakCall("unstage", "lying", "lie");
    const staging = (name) =>
      `$(dirname $(grep -l '${disks.handles[name]}"' /var/lib/kubelet/plugins/*/csi/*/*/vol_data.json))/globalmount`;
    await s.node.sh(`
      systemd-run --working-directory=${staging("busy")} sleep infinity
      systemd-run --working-directory=$(echo /var/lib/kubelet/pods/${s.uid("busy-subpath")}/volume-subpaths/*/main/0) sleep infinity
      systemd-run sh -c "exec sleep infinity <${disks.loopOver("raw-open")}"
      systemd-run --property=Type=exec --property=BindPaths=${staging("sandboxed")}:/srv/backup sleep infinity
      mount --bind /mnt /mnt && mount --make-private /mnt
      mkdir -p /mnt/backup && mount --bind ${staging("elsewhere")} /mnt/backup
      mkdir -p /mnt/guest && mount -t ext4 /var/lib/kubelet/plugins/*/csi/volumeDevices/publish/${disks.handles["raw-mounted"]}/* /mnt/guest`);
    await s.powerOff();
    inUse = await disks.inUse();
  });

  test.each(Object.entries(STUCK))("%s stays in volumesInUse and attached, and the report says why", (name, reason) => {
    expect(inUse).toContain(name);
    expect(s.all(disks.step("DETACH", name))).toEqual([]);
    expect(reportOf(name)).toMatchObject({
      result: "kept",
      pods: [`${s.namespace}/${name}`],
      reason: expect.stringMatching(reason),
    });
    expect(lastReport(s.node).problems).toContainEqual({
      step: "volume",
      message: expect.stringContaining(`${disks.handles[name]} stays`),
    });
  });

  test("they cost no other volume its release, no pod its status, and the host no time beyond the deadline", () => {
    expect(s.all(disks.step("DETACH", "healthy"))).toMatchObject([{ detail: "clean" }]);
    for (const app of Object.keys(STUCK)) expect([app, s.final(app).status.reason]).toEqual([app, "Terminated"]);
    expect(s.endOf("driver")).toBe("in place");
    expect(s.host("UNLOCKED") - s.host("SHUTDOWN")).toBeLessThan(12_000);
    expect(s.shutdownJournal).toContain("Done; releasing the lock");
  });
});

test("after a cancel the volume is mounted again, with its data whole, and is listed as in use", async () => {
  s = await beginScenario();
  disks = await withDisks(s);
  const pinned = { nodeSelector: { "kubernetes.io/hostname": "node-a" } };
  await s.start(
    2,
    ...(await disks.claim("db")),
    statefulSet("db", { ...using("db", { subPath: "db", onTerm: 2 }), ...pinned }),
  );
  await s.announceInVain();
  await s.waitForEntry({ what: "CANCEL" });
  expect(reportOf("db").result).toBe("released");

  expect(await nextDiary("db")).toMatchObject({ node: "node-a", detail: WHOLE_DIARY });
  expect(await disks.inUse()).toEqual(["db"]);
  expect(s.all(disks.step("DETACH", "db")).filter(({ detail }) => detail !== "clean")).toEqual([]);
});

test("a volume that could not be unstaged is finished by the kubelet after a cancel, before it is detached", async () => {
  s = await beginScenario(shortPeriods(4, 1));
  disks = await withDisks(s);
  await s.start(2, ...(await disks.claim("db")), pod("db", using("db", { onTerm: 2 })));
  const mend = disks.breakCall("unstage", "db", "lie");
  await s.announceInVain();
  await waitFor("the report", () => reportOf("db").result === "kept");
  mend();

  const detach = await s.waitForEntry(disks.step("DETACH", "db"), 120_000);
  expect([detach.detail, s.at(disks.step("UNSTAGE", "db")) < detach.atMs]).toEqual(["clean", true]);
});

test("a volume is released although the unit's sandbox shows the kubelet's folder read-only, as under /etc", async () => {
  s = await beginScenario();
  await s.amendUnit(AGENT_UNIT, "[Service]\nReadOnlyPaths=/var/lib/kubelet");
  await s.configure(undefined);
  disks = await withDisks(s);
  await s.start(2, ...(await disks.claim("db")), pod("db", using("db")));
  await s.powerOff();
  expect([reportOf("db").result, await disks.inUse()]).toEqual(["released", []]);
  expect(s.node.list(`/var/lib/kubelet/pods/${s.uid("db")}/volumes/kubernetes.io~csi`)).toEqual([]);
});
