import { closeSync, constants, copyFileSync, openSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import pLimit from "p-limit";
import { attempt, run } from "../shell.ts";
import { DRIVER_DIR } from "./names.ts";
import { CSI_DRIVERS } from "./objects.ts";

const ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments";
const here = (file) => fileURLToPath(new URL(file, import.meta.url));

/**
 * The storage system, and the controller side of its driver. A disk is an ext4 image, and attaching it makes it a loop
 * device. The timeline gets ATTACH and DETACH, the latter with what a detach really found: `clean`, `mounted`, or
 * `open` under a loop device of the kubelet's.
 */
export class Storage {
  #devices = new Map();
  #kubeletsLoops = [];
  #inOrder = pLimit(1);
  /** By a disk's name. */
  detachMs = {};

  static async start({ controlPlane, timeline, nodes }) {
    const self = Object.assign(new Storage(), { controlPlane, timeline, lab: nodes[0].lab });
    for (const node of nodes) await installDriver(join(node.root, DRIVER_DIR));
    await controlPlane.create(CSI_DRIVERS);
    await controlPlane.watch(ATTACHMENTS, (change, attachment) => {
      if (change === "ADDED") void self.#inOrder(() => self.#attach(attachment));
      else if (attachment.metadata.deletionTimestamp) {
        const delay = sleep(self.detachMs[attachment.spec.source.persistentVolumeName] ?? 0);
        void delay.then(() => self.#inOrder(() => self.#detach(attachment)));
      }
    });
    return self;
  }

  /** Returns the disk's name, which is also its handle. */
  async createDisk(label) {
    const name = `ksa-lab-${this.lab.id}-${label}`;
    await run("mkfs.ext4", ["-q", this.#image(name), "8M"]);
    return name;
  }

  /** Call once a raw block volume is in use. After its node's end, the kubelet's loop device no longer shows whose it is. */
  async noteKubeletsLoops() {
    const own = (await listLoops()).filter((loop) =>
      loop["back-file"]?.includes(`/volumeDevices/ksa-lab-${this.lab.id}-`),
    );
    this.#kubeletsLoops.push(...own);
  }

  /** Loop devices are the host's, so those that nobody has detached would outlive the lab. */
  async detachKubeletsLoops() {
    await this.noteKubeletsLoops();
    const noted = this.#kubeletsLoops.splice(0);
    const isNoted = (loop) =>
      noted.some((other) => ["name", "back-ino", "back-maj:min"].every((key) => other[key] === loop[key]));
    for (const { name } of (await listLoops()).filter(isNoted)) await run("losetup", ["--detach", name]);
  }

  #image(name) {
    return join(this.lab.dir, `${name}.img`);
  }

  /** The attachment may be gone by now. */
  #patch({ metadata }, patch, subresource = "") {
    return this.controlPlane.patch(`${ATTACHMENTS}/${metadata.name}${subresource}`, patch).catch(() => {});
  }

  #note({ spec }, what, detail?) {
    this.timeline.add({ kind: "storage", node: spec.nodeName, name: spec.source.persistentVolumeName, what, detail });
  }

  async #attach(attachment) {
    await this.#patch(attachment, { metadata: { finalizers: ["lab.invalid/attacher"] } });
    const image = this.#image(attachment.spec.source.persistentVolumeName);
    const device = (await run("losetup", ["--find", "--show", image])).trim();
    this.#devices.set(attachment.metadata.uid, { device, descriptor: await holdUntilClosed(device) });
    this.#note(attachment, "ATTACH");
    await this.#patch(attachment, { status: { attached: true, attachmentMetadata: { device } } }, "/status");
  }

  async #detach(attachment) {
    const { device, descriptor } = this.#devices.get(attachment.metadata.uid) ?? {};
    if (!this.#devices.delete(attachment.metadata.uid)) return;
    const map = `/volumeDevices/${attachment.spec.source.persistentVolumeName}/dev/`;
    const isOpen = (await listLoops()).some((loop) => loop["back-file"]?.includes(map));
    const state = isOpen ? "open" : isMountedAnywhere(device) ? "mounted" : await checkFileSystem(device);
    this.#note(attachment, "DETACH", state);
    closeSync(descriptor);
    await this.#patch(attachment, { metadata: { finalizers: null } });
  }
}

async function listLoops() {
  const listing = await run("losetup", ["--list", "--json", "--output=NAME,BACK-FILE,BACK-INO,BACK-MAJ:MIN"]);
  return listing.trim() === "" ? [] : JSON.parse(listing).loopdevices;
}

/** Loop devices are the host's. One that is detached while open lasts until it is closed, at the latest by the lab's end. */
async function holdUntilClosed(device) {
  const descriptor = openSync(device, "r");
  await run("losetup", ["--detach", device]);
  return descriptor;
}

/** The kernel's own word, for every mount namespace. */
function isMountedAnywhere(device) {
  try {
    closeSync(openSync(device, constants.O_RDONLY | constants.O_EXCL));
    return false;
  } catch (error) {
    if (error.code === "EBUSY") return true;
    throw error;
  }
}

async function checkFileSystem(device) {
  return (await attempt("e2fsck", ["-fn", device])).status === 0 ? "clean" : "damaged";
}

async function installDriver(folder) {
  await build({
    entryPoints: [here("driver.ts")],
    outfile: join(folder, "driver.mjs"),
    bundle: true,
    format: "esm",
    platform: "node",
    banner: {
      js: 'const require = process.getBuiltinModule("module").createRequire(import.meta.url), __dirname = "";',
    },
  });
  for (const file of ["csi.proto", "registration.proto"]) copyFileSync(here(file), join(folder, file));
  copyFileSync(process.execPath, join(folder, "node"));
}
