import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { MountTable, parseMountinfo } from "../../../src/host/mounts.ts";
import { mountUnitOf } from "../../../src/host/unmount.ts";
import { delistVolumesPatch } from "../../../src/kube/node-patches.ts";
import { HostVolumes } from "../../../src/volumes/host-volumes.ts";
import { scratchFolder } from "../support/temporary.ts";

const { signal } = new AbortController();
const stagingOf = (handle) =>
  `plugins/kubernetes.io/csi/d/${createHash("sha256").update(handle).digest("hex")}/globalmount`;
const STAGING = stagingOf("h");
const ID = "kubernetes.io/csi/d^h";
const targetOf = (pod, name = "pv") => `pods/${pod}/volumes/kubernetes.io~csi/${name}/mount`;
const escape = (path) => path.replace(/[ \t\n\\]/g, (c) => `\\${c.charCodeAt(0).toString(8).padStart(3, "0")}`);
const line = (path, { device = "7:0", root = "/", tags = "shared:1 ", source = "/dev/disk" } = {}) =>
  `1 2 ${device} ${escape(root)} ${escape(path)} rw ${tags}- ext4 ${source} rw\n`;

/** A kubelet's folder on disk, with a mount table and a driver that exist only here. */
function kubeletFolder() {
  const root = scratchFolder();
  const mounts = new Map();
  const calls = [];
  const undo = (what) => async (path) => {
    calls.push(`${what} ${path.slice(root.length + 1)}`);
    if (!mounts.get(path)?.sticks) mounts.delete(path);
  };
  const volumes = new HostVolumes({
    kubeletRootDir: root,
    drivers: { unpublish: (_, path) => undo("unpublish")(path), unstage: (_, path) => undo("unstage")(path) },
    mountTable: async () => new MountTable([...mounts].map((mount) => line(...mount)).join(""), root),
    unmount: undo("unmount"),
  });
  const mount = (place, options?) => mounts.set(place.startsWith("/") ? place : join(root, place), options);
  const record = (place, data = JSON.stringify({ driverName: "d", volumeHandle: "h" })) => {
    mkdirSync(join(root, place), { recursive: true });
    writeFileSync(join(root, dirname(place), "vol_data.json"), data);
  };
  const csi = (place, options?) => (record(place), mount(place, options));
  return { root, calls, volumes, mount, record, csi };
}

async function release(volume) {
  for (const uid of volume.podUids) await volume.unpublish(uid, signal);
  await volume.unstage(signal);
  await volume.forget();
}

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
  const share = { device: "0:50", source: "//server/share" };
  for (const place of [STAGING, targetOf("a")]) csi(place, share);
  for (const place of [stagingOf("twin"), targetOf("b", "twin")]) {
    record(place, JSON.stringify({ driverName: "d", volumeHandle: "twin" }));
    mount(place, share);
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
  record("plugins/kubernetes.io/csi/volumeDevices/raw/data/x", JSON.stringify({ driverName: "d", volumeHandle: "r" }));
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
    { id: "kubernetes.io/csi/d^r", name: "raw", podUids: ["b"], obstacle: expect.stringContaining("raw block") },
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
