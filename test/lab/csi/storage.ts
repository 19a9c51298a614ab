import { closeSync, constants, copyFileSync, openSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import pLimit from "p-limit";
import { attempt, run } from "../shell.ts";
import { asList } from "../workloads.ts";
import { DRIVER_DIR } from "./names.ts";
import { CSI_DRIVERS } from "./objects.ts";

const here = (file) => fileURLToPath(new URL(file, import.meta.url));

/**
 * The storage system, and the controller side of its driver. A disk is an ext4 image, and attaching it makes it a loop
 * device. The timeline gets ATTACH and DETACH, the latter with what a detach really found: `clean`, or `mounted`.
 */
export class Storage {
  #devices = new Map();
  #inOrder = pLimit(1);

  static async start({ controlPlane, timeline, nodes }) {
    const self = Object.assign(new Storage(), { controlPlane, timeline, lab: nodes[0].lab });
    for (const node of nodes) await installDriver(join(node.root, DRIVER_DIR));
    await controlPlane.kubectl(["create", "-f", "-"], asList(CSI_DRIVERS));
    await controlPlane.watch("/apis/storage.k8s.io/v1/volumeattachments", (change, attachment) => {
      if (change === "ADDED") void self.#inOrder(() => self.#attach(attachment));
      else if (attachment.metadata.deletionTimestamp) void self.#inOrder(() => self.#detach(attachment));
    });
    return self;
  }

  /** Returns the disk's name, which is also its handle. */
  async createDisk(label) {
    const name = `ksa-lab-${this.lab.id}-${label}`;
    await run("mkfs.ext4", ["-q", this.#image(name), "8M"]);
    return name;
  }

  /** Call once a raw block volume is in use: the loop device that the kubelet lays over it would outlive the lab. */
  async adoptKubeletsDevices() {
    const { loopdevices } = JSON.parse(await run("losetup", ["--list", "--json"]));
    const kubelets = loopdevices.filter((loop) => loop["back-file"].includes(`/volumeDevices/ksa-lab-${this.lab.id}-`));
    for (const { name } of kubelets) await holdUntilClosed(name);
  }

  #image(name) {
    return join(this.lab.dir, `${name}.img`);
  }

  #patch({ metadata }, patch, ...flags) {
    const args = ["patch", "volumeattachment", metadata.name, "--type=merge", "-p", JSON.stringify(patch), ...flags];
    return this.controlPlane.tryKubectl(args);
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
    await this.#patch(
      attachment,
      { status: { attached: true, attachmentMetadata: { device } } },
      "--subresource=status",
    );
  }

  async #detach(attachment) {
    const { device, descriptor } = this.#devices.get(attachment.metadata.uid) ?? {};
    if (!this.#devices.delete(attachment.metadata.uid)) return;
    this.#note(attachment, "DETACH", isMountedAnywhere(device) ? "mounted" : await checkFileSystem(device));
    closeSync(descriptor);
    await this.#patch(attachment, { metadata: { finalizers: null } });
  }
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
