import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { MountTable, parseMountinfo } from "../../../src/host/mounts.ts";
import { mountUnitOf } from "../../../src/host/unmount.ts";
import { delistVolumesPatch } from "../../../src/kube/node-patches.ts";
import { ID, kubeletFolder, line, release, signal, STAGING, stagingOf, targetOf } from "./kubelet-folder.ts";

const SHARE = { device: "0:50", source: "//server/share" };

test("a CSI volume goes in the kubelet's order, and its folders with it", async () => {
  const { root, calls, volumes, mount, csi } = kubeletFolder();
  for (const place of [STAGING, targetOf("a"), targetOf("b")]) csi(place);
  mount("pods/a/volume-subpaths/pv/main/0", { root: "/sub" });
  mount("pods/a/volume-subpaths/pv-config/main/1", { device: "0:9" });
  const [volume, ...others] = await volumes.list();
  expect([volume, others]).toMatchObject([{ id: ID, name: "pv", podUids: ["a", "b"], mayBeListed: true }, []]);

  await release(volume);
  expect(calls).toEqual([
    "unmount pods/a/volume-subpaths/pv/main/0",
    `unpublish ${targetOf("a")}`,
    `unpublish ${targetOf("b")}`,
    `unstage ${STAGING}`,
  ]);
  expect([await volumes.list(), readdirSync(join(root, "pods/a/volumes/kubernetes.io~csi"))]).toEqual([[], []]);
});

test.each([
  [
    "a subPath stays",
    ({ mount }) => mount("pods/a/volume-subpaths/pv/main/0", { sticks: true }),
    /main\/0 is still/,
    /publish/,
  ],
  [
    "the driver leaves the pod's mount",
    ({ mount }) => mount(targetOf("a"), { sticks: true }),
    /mount is still/,
    /unstage/,
  ],
  [
    "the driver leaves the staging mount",
    ({ mount }) => mount(STAGING, { sticks: true }),
    /globalmount is still/,
    /^$/,
  ],
  [
    "a part of it is mounted elsewhere",
    ({ mount }) => mount("/mnt/copy", { root: "/x" }),
    /also mounted at \/mnt\/copy/,
    /unstage/,
  ],
  [
    "a pod's data file is cut short",
    ({ record, mount }) => (record(targetOf("b"), '{"driverN'), mount(targetOf("b"), { device: "0:77" })),
    /also mounted at .*pods\/b\//,
    /unstage/,
  ],
])("it is not free if %s", async (_, spoil, message, forbiddenCall) => {
  const folder = kubeletFolder();
  for (const place of [STAGING, targetOf("a")]) folder.csi(place);
  spoil(folder);
  await expect(release((await folder.volumes.list())[0])).rejects.toThrow(message);
  expect(folder.calls.filter((call) => forbiddenCall.test(call))).toEqual([]);
  expect(existsSync(join(folder.root, dirname(targetOf("a")), "vol_data.json"))).toBe(true);
});

test("neither the disk that a driver binds from, nor a second name for the kubelet's folder, counts as another mount", async () => {
  const { volumes, mount, csi, calls } = kubeletFolder();
  for (const place of [STAGING, targetOf("a")]) csi(place, { root: "/volumes/one" });
  mount("/data", { root: "/" });
  mount("/other", { root: "/volumes/one-more" });
  mount(`/data/kubelet/${STAGING}`, { root: "/volumes/one" });
  await release((await volumes.list())[0]);
  expect(calls.at(-1)).toBe(`unstage ${STAGING}`);
});

test.each([
  ["below the staging path, as Ceph RBD does", `${STAGING}/h`],
  ["only for the pod, as a driver that does not stage", undefined],
])("a disk that is also mounted elsewhere is not free if the driver mounts it %s", async (_, staged) => {
  const { volumes, mount, record, csi } = kubeletFolder();
  record(STAGING);
  csi(targetOf("a"));
  for (const place of ["/mnt/copy", ...(staged ? [staged] : [])]) mount(place);
  await expect(release((await volumes.list())[0])).rejects.toThrow("also mounted at /mnt/copy");
});

test("a successor that finds a disk unpublished still knows it elsewhere, by the sources noted before", async () => {
  const { volumes, mount, csi } = kubeletFolder();
  csi(targetOf("a"));
  mount("/mnt/copy");
  const [before] = await volumes.list();
  await before.unpublish("a", signal);
  const [after] = await volumes.list((id) => (id === ID ? before.sources : []));
  await expect(release(after)).rejects.toThrow("also mounted at /mnt/copy");
  expect(after.sources).toEqual(before.sources);
});

test("a damaged data file hides neither the staging mount, nor the only pod", async () => {
  const staging = kubeletFolder();
  for (const place of [STAGING, targetOf("a")]) staging.csi(place);
  staging.record(STAGING, "");
  await release((await staging.volumes.list())[0]);
  expect(staging.calls.at(-1)).toBe(`unstage ${STAGING}`);

  const { volumes, record, mount } = kubeletFolder();
  record(STAGING);
  record(targetOf("a"), "");
  for (const place of [`${STAGING}/h`, targetOf("a")]) mount(place);
  await expect(release((await volumes.list())[0])).rejects.toThrow(targetOf("a"));
});

test("no volume is held up by another that names the same share, or by others' volumes of its name", async () => {
  const { volumes, record, mount, csi } = kubeletFolder();
  for (const place of [STAGING, targetOf("a")]) csi(place, SHARE);
  for (const place of [stagingOf("twin"), targetOf("b", "twin")]) {
    record(place, JSON.stringify({ driverName: "d", volumeHandle: "twin" }));
    mount(place, SHARE);
  }
  for (const pod of ["c", "d"]) {
    record(targetOf(pod), JSON.stringify({ driverName: "d", volumeHandle: pod, volumeLifecycleMode: "Ephemeral" }));
    mount(targetOf(pod), { root: "/sockets" });
  }
  mount("pods/e/volume-subpaths/pv/main/0", { device: "0:9", source: "tmpfs" });
  const listed = await volumes.list();
  for (const volume of listed) await release(volume);
  expect([listed.map(({ mayBeListed }) => mayBeListed), await volumes.stillMounted()]).toEqual([
    [true, true, false, false],
    [],
  ]);
});

test.each(["pv", "twin"])(
  "of two PersistentVolumes with one handle, the subPath of %s is not overlooked",
  async (name) => {
    const folderWith = (options) => {
      const folder = kubeletFolder();
      for (const place of [STAGING, targetOf("a"), targetOf("b", "twin")]) folder.csi(place, SHARE);
      folder.mount(`pods/${name === "pv" ? "a" : "b"}/volume-subpaths/${name}/main/0`, {
        ...SHARE,
        root: "/sub",
        ...options,
      });
      return folder;
    };
    const healthy = folderWith({});
    const [volume, ...others] = await healthy.volumes.list();
    await release(volume);
    expect([volume.podUids, others, [...healthy.mounts.keys()]]).toEqual([["a", "b"], [], []]);
    await expect(release((await folderWith({ sticks: true }).volumes.list())[0])).rejects.toThrow(
      "main/0 is still mounted",
    );
  },
);

test("an in-tree disk is named with its pod, and left alone", async () => {
  const { volumes, mount, root } = kubeletFolder();
  for (const place of ["pods/a/volumes/kubernetes.io~iscsi/disk", "pods/b/volumeDevices/kubernetes.io~fc/lun"])
    mkdirSync(join(root, place), { recursive: true });
  for (const place of ["pods/a/volumes/kubernetes.io~iscsi/disk", "plugins/kubernetes.io/iscsi/i/lun-0"]) mount(place);
  mount("plugins/kubernetes.io/fc/volumeDevices/wwn/b");
  expect(await volumes.list()).toMatchObject([
    { name: "disk", podUids: ["a"], obstacle: expect.stringContaining("in-tree iscsi") },
    { name: "lun", podUids: ["b"], obstacle: expect.stringContaining("in-tree fc") },
  ]);
  expect(await volumes.neverMounted(["kubernetes.io/iscsi/portal:iqn:0"])).toEqual([]);
});

describe("a volume that is listed as in use, but has no pod's folder,", () => {
  test("needs no driver, unless its staging has begun, and then it stays", async () => {
    const { volumes, record, calls } = kubeletFolder();
    record(STAGING);
    expect(await volumes.list()).toEqual([]);
    const [begun, untouched] = await volumes.neverMounted([ID, "kubernetes.io/csi/d^a^b"]);
    await release(untouched);
    expect([begun.obstacle, untouched, calls]).toMatchObject([
      "its driver may still be staging it",
      { name: "a^b", mayBeListed: true },
      [],
    ]);
  });

  test.each([
    ["a mount has lost its data file", targetOf("a"), ID, /may be the volume at .*pods\/a/],
    ["kubeletRootDir is wrong", `/srv/kubelet/${STAGING}`, ID, /may be the volume at \/srv\/kubelet/],
    ["it is not a CSI volume", "/mnt", "kubernetes.io/iscsi/portal:iqn:0", /only the kubelet/],
  ])("stays if %s", async (_, place, id, why) => {
    const { volumes, mount } = kubeletFolder();
    mount(place);
    expect(await volumes.neverMounted([id])).toMatchObject([{ id, obstacle: expect.stringMatching(why) }]);
  });

  test("is not held up by another that is being released", async () => {
    const { volumes, csi } = kubeletFolder();
    csi(targetOf("a"));
    await (await volumes.list())[0].forget();
    expect(await volumes.neverMounted(["kubernetes.io/csi/d^other"])).toMatchObject([{ obstacle: undefined }]);
  });
});

describe("with a kubelet in a mount namespace of its own", () => {
  const hidden = { seenBy: 77 };

  test("its mounts are found, and the subPath is unmounted there", async () => {
    const { volumes, mount, csi, calls } = kubeletFolder();
    for (const place of [STAGING, targetOf("a")]) csi(place, hidden);
    mount("pods/a/volume-subpaths/pv/main/0", hidden);
    expect(await volumes.stillMounted()).toHaveLength(2);
    await release((await volumes.list())[0]);
    expect([calls[0], await volumes.stillMounted()]).toEqual(["unmount in 77 pods/a/volume-subpaths/pv/main/0", []]);
  });

  test.each([
    [STAGING, /globalmount is still mounted/],
    ["/mnt/copy", /also mounted at \/mnt\/copy/],
  ])("a volume that stays mounted at %s is not free", async (place, message) => {
    const { volumes, mount, csi } = kubeletFolder();
    for (const place of [STAGING, targetOf("a")]) csi(place, hidden);
    mount("pods/a/volumes/kubernetes.io~projected/token", { ...hidden, device: "0:9", source: "tmpfs" });
    mount(place, { ...hidden, sticks: true });
    await expect(release((await volumes.list())[0])).rejects.toThrow(message);
  });

  test("a container's kubelet, and a service's sandbox, add nothing", () => {
    const root = line("/", { device: "8:1" });
    const table = new MountTable(root + line(`/k/${STAGING}`), "/k").withHidden([
      { pid: 5, mountinfo: line("/", { device: "0:60" }) + line(`/k/${targetOf("a")}`) },
      { pid: 6, mountinfo: root + line(`/k/${STAGING}`) + line("/usr", { device: "8:1", root: "/usr" }) },
    ]);
    expect([table.hasHiddenMounts, table.paths()]).toEqual([false, ["/", `/k/${STAGING}`]]);
  });
});

describe("a service with a mount namespace of its own", () => {
  test("keeps a volume in use that it has mounted elsewhere", async () => {
    const { volumes, mount, csi, calls } = kubeletFolder();
    for (const place of [STAGING, targetOf("a")]) csi(place);
    mount("/srv/backup", { seenBy: 77 });
    await expect(release((await volumes.list())[0])).rejects.toThrow("also mounted at /srv/backup");
    expect(calls).toEqual([`unpublish ${targetOf("a")}`]);
  });

  test.each([
    [false, "released"],
    [true, expect.stringMatching(/globalmount is still mounted for process 77/)],
  ])(
    "has its stale copy of the staging mount unmounted; if that is busy (%s), the volume stays",
    async (isBusy, end) => {
      const { volumes, csi, mount } = kubeletFolder({
        afterUnstage: () => mount(STAGING, { seenBy: 77, sticks: isBusy }),
      });
      for (const place of [STAGING, targetOf("a")]) csi(place);
      mount("pods/gone/volume-subpaths/old/main/0", { seenBy: 77, device: "0:9", source: "tmpfs" });
      const outcome = await release((await volumes.list())[0]).then(
        () => "released",
        ({ message }) => message,
      );
      expect([outcome, (await volumes.stillMounted()).length]).toEqual([end, Number(isBusy)]);
    },
  );
});

test("files under a mount point are never deleted", async () => {
  const { root, volumes, csi } = kubeletFolder();
  csi(targetOf("a"));
  writeFileSync(join(root, targetOf("a"), "table.db"), "rows");
  await expect(release((await volumes.list())[0])).rejects.toThrow("ENOTEMPTY");
  expect(readFileSync(join(root, targetOf("a"), "table.db"), "utf8")).toBe("rows");
});

test("every other mount of shared storage is listed, and those of the node's own are not", async () => {
  const { volumes, mount, record } = kubeletFolder();
  record(STAGING);
  const shared = [
    "pods/a/volumes/kubernetes.io~nfs/share",
    "plugins/kubernetes.io/csi/volumeDevices/publish/raw/b",
    "plugins/kubernetes.io/csi/volumeDevices/raw/dev/b",
    "plugins/kubernetes.io/iscsi/iface/lun-0",
  ];
  const own = ["projected/token", "empty-dir/tmp", "local-volume/ssd"].map(
    (name) => `pods/a/volumes/kubernetes.io~${name}`,
  );
  for (const place of [...shared, ...own, "plugins/kubernetes.io/local-volume/mounts/ssd"]) mount(place);
  expect(await volumes.list()).toMatchObject([
    { name: "share", podUids: ["a"], mayBeListed: false, obstacle: undefined },
    { name: "raw", podUids: ["b"], obstacle: expect.stringContaining("raw/data/vol_data.json cannot be read") },
    { name: shared[3], obstacle: expect.any(String) },
  ]);
  expect(await volumes.stillMounted()).toEqual(shared.map((place) => expect.stringContaining(place)));
});

test("any path reads back from the mount table, with any number of optional fields", () => {
  const path = fc.string({ unit: fc.constantFrom(..."a -\\\t\n0/é") }).map((text) => `/${text}`);
  const tags = fc.constantFrom("", "shared:1 ", "shared:1 master:2 ");
  fc.assert(
    fc.property(path, path, tags, (path, root, tags) => {
      expect(parseMountinfo(line(path, { root, tags }))).toEqual([
        { path, root, fileSystem: "7:0 /dev/disk", isDisk: true },
      ]);
    }),
    { seed: 1 },
  );
});

test.each([
  [
    "/var/lib/kubelet/pods/1-2/volumes/kubernetes.io~nfs/a_b",
    "var-lib-kubelet-pods-1\\x2d2-volumes-kubernetes.io\\x7enfs-a_b.mount",
  ],
  ["/.my disk/.é", "\\x2emy\\x20disk-.\\xc3\\xa9.mount"],
])("%s is the unit %s", (path, unit) => {
  expect(mountUnitOf(path)).toBe(unit);
});

test.each([
  [["a", "b"], { status: { volumesInUse: ["b"] } }],
  [["a"], { status: { volumesInUse: null } }],
  [["b"], undefined],
  [null, undefined],
])("taking a out of volumesInUse %j gives %j", (volumesInUse, patch) => {
  expect(delistVolumesPatch({ status: { volumesInUse } }, ["a"])).toEqual(patch);
});
