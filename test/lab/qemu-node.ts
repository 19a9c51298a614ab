import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { connectMachine } from "./network.ts";
import { LabNode } from "./node.ts";
import { provision } from "./provision.ts";
import { bootFiles, faultsOfDisk, fitForMachine, importImages, makeDisk } from "./qemu-disk.ts";
import { run, waitFor } from "./shell.ts";

const KERNEL_ARGUMENTS = [
  "root=/dev/vda rootfstype=ext4 rw fsck.mode=skip noresume console=ttyS0 quiet net.ifnames=0 panic=-1",
  // These only save time. With fixed addresses, QEMU translates a program once and not at each start.
  "mitigations=off norandmaps init_on_alloc=0 tsc=reliable no_timer_check cryptomgr.notests",
].join(" ");

/** With two emulated processors, one now and then runs a breakpoint that the other has already patched out of the kernel. */
const EMULATORS_CRASH = /Oops: int3/;
const BOOT_TRIES = 3;

const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

/**
 * A node with a kernel of its own, on an emulated processor. While it is off, its disk is mounted at `root`. While it
 * is up that folder is empty, and commands and files go over ssh.
 */
export class QemuNode extends LabNode {
  /** What `faultsOfDisk` found after the last power-off. */
  diskFaults;
  #qemu;
  #connection;

  static async create({ name, index, lab, controlPlane, timeline }) {
    const network = await connectMachine(index);
    const dir = join(lab.dir, name);
    const [root, staged, disk, key] = ["root", "staged", "disk", "key"].map((part) => join(dir, part));
    mkdirSync(root, { recursive: true });
    await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
    await provision({ root: staged, name, network, controlPlane, lab });
    await fitForMachine(staged, { address: network.address, publicKey: readFileSync(`${key}.pub`, "utf8") });
    await makeDisk(disk, staged);
    await run("mount", ["-o", "loop", disk, root]);
    await importImages(root, [lab.images, lab.image]);
    return Object.assign(new QemuNode(), { name, root, dir, disk, key, network, lab, controlPlane, timeline });
  }

  get isUp() {
    return this.#qemu !== undefined;
  }

  async boot() {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#bootOnce();
      } catch (error) {
        if (tries === BOOT_TRIES || this.isUp || !EMULATORS_CRASH.test(error.message)) throw error;
        console.log(`The emulator crashed the kernel of ${this.name}, so it boots again`);
      }
    }
  }

  async #bootOnce() {
    await run("umount", [this.root]);
    this.#startQemu();
    const waitWhileUp = async (what, probe) => {
      const explain = (cause) => {
        throw new Error(`${this.name} did not boot:\n${readFileSync(join(this.dir, "console"), "utf8")}`, { cause });
      };
      await waitFor(what, () => !this.isUp || probe()).catch(explain);
      if (!this.isUp) explain(undefined);
    };
    await waitWhileUp("ssh", () => this.#connect());
    await waitWhileUp("systemd", async () =>
      /running|degraded/.test((await this.trySh("systemctl is-system-running --wait")).stdout),
    );
    await waitWhileUp("logind to watch the power button", () =>
      this.sh("ls -l /proc/$(pidof systemd-logind)/fd | grep /dev/input/event"),
    );
    await this.followLogind();
  }

  #startQemu() {
    const { kernel, initrd } = bootFiles(this.lab.rootfs);
    const options = [
      ["-nodefaults", "-no-reboot", "-display", "none", "-qmp", "stdio"],
      ["-machine", "q35,smm=off,sata=off", "-accel", "tcg", "-smp", "2", "-m", "2G"],
      ["-kernel", kernel, "-initrd", initrd, "-append", KERNEL_ARGUMENTS],
      ["-serial", `file:${join(this.dir, "console")}`, "-device", "virtio-rng"],
      ["-drive", `file=${this.disk},format=raw,if=virtio,cache=unsafe`],
      ["-netdev", `tap,id=hub,ifname=${this.network.tap},script=no,downscript=no`],
      ["-device", `virtio-net,netdev=hub,mac=${this.network.mac},romfile=`],
    ];
    this.#qemu = spawn("qemu-system-x86_64", options.flat(), { stdio: ["pipe", "ignore", "inherit"] });
    this.#qemu.stdin.on("error", () => {});
    this.#tellQemu("qmp_capabilities");
    this.timeline.add({ kind: "host", node: this.name, what: "BOOT" });
    void once(this.#qemu, "exit").then(async () => {
      this.timeline.add({ kind: "host", node: this.name, what: "OFF" });
      this.#connection?.kill();
      this.diskFaults = await faultsOfDisk(this.disk);
      await run("mount", ["-o", "loop", this.disk, this.root]);
      this.#qemu = this.#connection = undefined;
    });
  }

  #tellQemu(command) {
    this.#qemu.stdin.write(`${JSON.stringify({ execute: command })}\n`);
  }

  get #socket() {
    return join(this.dir, "ssh");
  }

  /** One connection carries every command of a boot, since a handshake takes seconds. */
  async #connect() {
    rmSync(this.#socket, { force: true });
    const options = ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "ConnectTimeout=20"];
    const args = ["-F", "none", "-M", "-N", "-S", this.#socket, "-i", this.key, ...options.map((text) => `-o${text}`)];
    const ssh = (this.#connection = spawn("ssh", [...args, `root@${this.network.address}`], { stdio: "ignore" }));
    const hasEnded = () => ssh.exitCode !== null || ssh.killed;
    await waitFor("ssh's answer", () => existsSync(this.#socket) || hasEnded());
    return !hasEnded();
  }

  /** The proxy makes ssh fail where it would open a connection of its own. */
  command(script) {
    if (!this.#connection) throw new Error(`${this.name} is not running`);
    const remote = `export DEBIAN_FRONTEND=noninteractive; set -e; ${script}`;
    return ["ssh", ["-F", "none", "-S", this.#socket, "-oProxyCommand=false", this.network.address, remote]];
  }

  /** The time limit is for a machine that goes off meanwhile: nothing else can run here to end the connection. */
  #shNow(script, input = "") {
    return execFileSync(...this.command(script), { input, encoding: "utf8", stdio: "pipe", timeout: 20_000 });
  }

  /** A short press of the ACPI power button. */
  async powerOff() {
    this.#tellQemu("system_powerdown");
  }

  async cutPower() {
    this.#qemu.kill("SIGKILL");
    await this.waitUntilOff();
  }

  journal(unit) {
    if (!this.isUp) return super.journal(unit);
    return run(...this.command(`journalctl --boot --no-pager --output=short-precise --unit=${unit}`));
  }

  async readAll(pattern) {
    return this.isUp ? (await this.trySh(`cat ${pattern}`)).stdout : super.readAll(pattern);
  }

  /** It is on the disk from the start. */
  async loadAgentImage() {}

  write(path, content) {
    if (!this.isUp) return super.write(path, content);
    const text = typeof content === "string" ? content : JSON.stringify(content);
    this.#shNow(`mkdir -p ${quoted(dirname(path))}; cat >${quoted(path)}`, text);
  }

  read(path) {
    return this.isUp ? this.#shNow(`cat ${quoted(path)}`) : super.read(path);
  }

  list(path) {
    if (!this.isUp) return super.list(path);
    return (this.#shNow(`ls -A ${quoted(path)}`).match(/.+/g) ?? []).sort();
  }

  remove(path) {
    if (!this.isUp) return super.remove(path);
    this.#shNow(`rm -f ${quoted(path)}`);
  }
}
