/** What sysfs says of the host's block devices. Neither the unit nor the pod may open one. */
import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { quote } from "shlex";
import { ignoring } from "./kubelet-folders.ts";

/** A device may go while it is read. */
const ifGone = ignoring("ENOENT", "ENOTDIR", "ENXIO", "ENODEV");

export class BlockDevices {
  readonly #sysDir: string;
  readonly #runOnHost: (purpose: string, script: string, signal: AbortSignal) => Promise<unknown>;

  constructor(runOnHost: (purpose: string, script: string, signal: AbortSignal) => Promise<unknown>, sysDir = "/sys") {
    this.#runOnHost = runOnHost;
    this.#sysDir = sysDir;
  }

  /**
   * Detaches the loop devices that `place` backs, and throws unless they are gone: the kernel only defers the detach of
   * one that is open. A place ends in a pod's UID, so it is known under any spelling of the kubelet's folder.
   */
  async detachLoopsOver(place: string, signal: AbortSignal): Promise<void> {
    const loops = await this.#loopsOver(place);
    if (loops.length === 0) return;
    // Its number may have gone to another file by the time the script runs.
    const detach = (loop: string): string =>
      `if grep -qsF ${quote(`/${place}`)} ${quote(this.#backingFileOf(loop))}; then losetup -d /dev/${loop}; fi`;
    await this.#runOnHost(`detach ${loops.join(" and ")}`, loops.map(detach).join("\n"), signal);
    const [left] = await this.#loopsOver(place);
    if (left !== undefined) throw new Error(`a program has /dev/${left} open, which keeps the disk open`);
  }

  /**
   * The number and the path of the device whose file is at `path`, of its partitions, and of what is built on them,
   * such as logical volumes. Empty if that is no device file.
   */
  async namesBehind(path: string): Promise<string[]> {
    const file = await stat(path, { bigint: true }).catch(ignoring("ENOENT", "EACCES"));
    if (!file?.isBlockDevice()) return [];
    const [major, minor] = [(file.rdev >> 8n) & 0xfffn, (file.rdev & 0xffn) | ((file.rdev >> 12n) & 0xfff00n)];
    return this.#namesFrom(join(this.#sysDir, `dev/block/${major}:${minor}`));
  }

  async #namesFrom(link: string): Promise<string[]> {
    const folder = await realpath(link).catch(ifGone);
    const number = folder && (await readFile(join(folder, "dev"), "utf8").catch(ifGone));
    if (!folder || !number) return [];
    const entriesOf = async (path: string): Promise<string[]> => (await readdir(path).catch(ifGone)) ?? [];
    const partitions = (await entriesOf(folder)).filter((name) => name.startsWith(basename(folder)));
    const holders = (await entriesOf(join(folder, "holders"))).map((name) => join("holders", name));
    const above = await Promise.all([...partitions, ...holders].map((name) => this.#namesFrom(join(folder, name))));
    return [number.trim(), `/dev/${basename(folder)}`, ...above.flat()];
  }

  async #loopsOver(place: string): Promise<string[]> {
    const loops = (await readdir(join(this.#sysDir, "block"))).filter((name) => /^loop\d+$/.test(name));
    const files = await Promise.all(loops.map((loop) => readFile(this.#backingFileOf(loop), "utf8").catch(ifGone)));
    return loops.filter((_, index) => files[index]?.replace(/( \(deleted\))?\n$/, "").endsWith(`/${place}`));
  }

  #backingFileOf(loop: string): string {
    return join(this.#sysDir, "block", loop, "loop/backing_file");
  }
}
