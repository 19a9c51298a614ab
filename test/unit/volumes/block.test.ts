import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { BlockDevices } from "../../../src/volumes/block-devices.ts";
import { scratchFolder } from "../support/temporary.ts";
import { ID, kubeletFolder, release, signal } from "./kubelet-folder.ts";

const B = "plugins/kubernetes.io/csi/volumeDevices";
const DEVICE = { device: "0:5", root: "/sdb", source: "udev" };
const TRACES = ["link", "map", "publish"];

function write(root, place, content = "") {
  mkdirSync(dirname(join(root, place)), { recursive: true });
  writeFileSync(join(root, place), content);
}

/** `pods` maps a UID to what the kubelet has made for that pod. */
function withBlockVolume(pods, { stages = true, ...options } = {}) {
  const folder = kubeletFolder(options);
  const { root, mount } = folder;
  write(root, `${B}/pv/data/vol_data.json`, JSON.stringify({ driverName: "d", volumeHandle: "h" }));
  if (stages) mkdirSync(join(root, B, "staging/pv"), { recursive: true });
  for (const [uid, traces] of Object.entries(pods)) {
    const links = join(root, `pods/${uid}/volumeDevices/kubernetes.io~csi`);
    mkdirSync(links, { recursive: true });
    if (traces.includes("link")) symlinkSync(join(root, B, "publish/pv", uid), join(links, "pv"));
    const places = { map: `${B}/pv/dev/${uid}`, publish: `${B}/publish/pv/${uid}` };
    for (const place of traces.flatMap((trace) => places[trace] ?? [])) {
      write(root, place);
      mount(place, DEVICE);
    }
  }
  return folder;
}

const tracesIn = (root) => readdirSync(root, { recursive: true }).filter((place) => /(^|\/)pv(\/|$)/.test(place));

test("a raw block volume goes in the kubelet's order, and its folders with it", async () => {
  const { root, volumes, calls } = withBlockVolume({ a: TRACES, b: TRACES });
  const [volume, ...others] = await volumes.list();
  expect([volume, others]).toMatchObject([{ id: ID, name: "pv", podUids: ["a", "b"], mayBeListed: true }, []]);
  await release(volume);
  const ofPod = (uid) => [
    `detach loop ${B}/pv/dev/${uid}`,
    `unmount ${B}/pv/dev/${uid}`,
    `unpublish ${B}/publish/pv/${uid}`,
  ];
  expect(calls).toEqual([...ofPod("a"), ...ofPod("b"), `unstage ${B}/staging/pv`]);
  expect(tracesIn(root)).toEqual([]);
});

test("however far the kubelet had got, and wherever the agent dies, a successor finds the volume and finishes", async () => {
  const pods = fc.dictionary(fc.constantFrom("a", "b", "c"), fc.subarray(TRACES, { minLength: 1 }), { minKeys: 1 });
  await fc.assert(
    fc.asyncProperty(pods, fc.boolean(), fc.nat(10), async (pods, stages, stepsBeforeCrash) => {
      let steps = 0;
      const beforeStep = () => {
        if (steps++ === stepsBeforeCrash) throw new Error("crash");
      };
      const { root, volumes, mounts } = withBlockVolume(pods, { stages, beforeStep });
      const [first] = await volumes.list();
      expect(first.podUids.toSorted()).toEqual(Object.keys(pods).toSorted());
      await release(first).catch(async () => {
        const [again] = [...(await volumes.list()), ...(await volumes.neverMounted([ID]))];
        await release(again);
      });
      expect([[...mounts.keys()], tracesIn(root)]).toEqual([[], []]);
    }),
    { seed: 1, numRuns: 60 },
  );
});

test.each([
  ["the kubelet's bind mount stays", `${B}/pv/dev/a`, { ...DEVICE, sticks: true }, /dev\/a is still/, /unpublish/],
  ["the driver leaves its own", `${B}/publish/pv/a`, { ...DEVICE, sticks: true }, /pv\/a is still/, /unstage/],
  ["a mount stays in the staging folder", `${B}/staging/pv/h`, DEVICE, /pv\/h is still/, /^$/],
  ["the device file is bound elsewhere", "/srv/disk", DEVICE, /also mounted at \/srv\/disk/, /unstage/],
  ["the host has mounted a partition", "/mnt", { device: "8:17" }, /also mounted at \/mnt/, /unstage/],
  ["the host has mounted btrfs from it", "/mnt", { device: "0:71", source: "/dev/sdb1" }, /also mounted/, /unstage/],
])("it is not free if %s", async (_, place, options, message, forbiddenCall) => {
  const devices = { namesBehind: async () => ["8:16", "/dev/sdb", "8:17", "/dev/sdb1"] };
  const { root, volumes, mount, calls } = withBlockVolume({ a: TRACES }, { devices });
  mount(place, options);
  await expect(release((await volumes.list())[0])).rejects.toThrow(message);
  expect(calls.filter((call) => forbiddenCall.test(call))).toEqual([]);
  expect(readdirSync(join(root, "pods/a/volumeDevices/kubernetes.io~csi"))).toEqual(["pv"]);
});

test("what a driver leaves in its folders is not deleted", async () => {
  const { root, volumes } = withBlockVolume({ a: TRACES });
  write(root, `${B}/staging/pv/image-meta.json`, "kept");
  await release((await volumes.list())[0]);
  expect(readFileSync(join(root, B, "staging/pv/image-meta.json"), "utf8")).toBe("kept");
});

test("the folders that a power cut left of a pod long gone are no volume", async () => {
  const { root, volumes, mounts } = withBlockVolume({ a: TRACES });
  mounts.clear();
  expect(await volumes.list()).toHaveLength(1);
  rmSync(join(root, "pods/a"), { recursive: true });
  expect(await volumes.list()).toEqual([]);
});

describe("loop devices", () => {
  const place = `${B}/pv/dev/a`;

  /** The script really runs, with a losetup that removes the device from the made-up sysfs unless it is `busy`. */
  function withLoops(backingFiles, busy = false) {
    const sys = scratchFolder();
    for (const [loop, file] of Object.entries(backingFiles)) write(sys, `block/${loop}/loop/backing_file`, `${file}\n`);
    mkdirSync(join(sys, "block/loop99"));
    const losetup = `losetup() { ${busy ? "true" : `rm -r ${sys}/block/\${2#/dev/}/loop`}; }\n`;
    const run = vi.fn(async (_, script) => execFileSync("sh", ["-ec", losetup + script]));
    const attached = () => Object.keys(backingFiles).filter((loop) => readdirSync(join(sys, "block", loop)).length > 0);
    return { sys, run, attached, devices: new BlockDevices(run, sys) };
  }

  test("the pod's own go, under any spelling of the kubelet's folder, and no other", async () => {
    const { devices, attached } = withLoops({
      loop1: `/var/lib/kubelet/${place}`,
      loop2: `/data/my kubelet/${place} (deleted)`,
      loop3: `/var/lib/kubelet/${place}b`,
      loop4: "/var/lib/snapd/snaps/core.snap",
    });
    await devices.detachLoopsOver(place, signal);
    expect(attached()).toEqual(["loop3", "loop4"]);
  });

  test("one whose number has gone to another file meanwhile stays", async () => {
    const { devices, attached, run, sys } = withLoops({ loop1: `/k/${place}` });
    const runScript = run.getMockImplementation();
    run.mockImplementation(
      (...args) => (write(sys, "block/loop1/loop/backing_file", "/disk.img\n"), runScript(...args)),
    );
    await devices.detachLoopsOver(place, signal);
    expect(attached()).toEqual(["loop1"]);
  });

  test("a detach that the kernel only defers is a failure", async () => {
    const { devices } = withLoops({ loop1: `/k/${place}` }, true);
    await expect(devices.detachLoopsOver(place, signal)).rejects.toThrow("a program has /dev/loop1 open");
  });
});
