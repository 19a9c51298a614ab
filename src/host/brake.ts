/**
 * The brake is to a pod what the agent's own unit is to the package: systemd stops it before any container, and its
 * stop tells the agent and waits for it. So a shutdown that bypasses logind gets the whole sequence.
 */
import { appendFileSync, constants, cpSync, existsSync, openSync, readFileSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { replaceFile } from "../base/atomic-file.ts";
import { BRAKE_DIR } from "../base/paths.ts";
import { orderedBefore, runLines, stampOf, type UnitSite } from "./host-units.ts";

export const BRAKE_UNIT = "kubelet-shutdown-agent-brake.service";
export const BRAKE_UNMOUNT_UNIT = "kubelet-shutdown-agent-brake-unmount.service";
export const BRAKE_DROP_IN = "kubelet-shutdown-agent-brake.conf";

/** Beyond the budget, for an agent that hangs to be replaced. */
const MARGIN_SECONDS = 30;

export class Brake {
  readonly #site: UnitSite;
  readonly #folder: string;
  readonly #unitDir: string;
  #bell: Socket | undefined;
  #onRing: (() => void) | undefined;

  constructor(site: UnitSite, folder = BRAKE_DIR, unitDir = "/run/systemd/system") {
    this.#site = site;
    this.#folder = folder;
    this.#unitDir = unitDir;
  }

  /** Cheap while all is in place. The reload binds the containers that already run, too. */
  async keep(kubeletUnit: string, budgetMs: number): Promise<void> {
    const stamp = stampOf(this.#site, kubeletUnit);
    const seconds = `${Math.ceil(budgetMs / 1000) + MARGIN_SECONDS}\n`;
    if (this.#read("installed") === stamp && !(await this.#site.systemd.isDown(BRAKE_UNIT))) {
      if (this.#read("seconds") !== seconds) replaceFile(this.#path("seconds"), seconds);
      return;
    }
    // A shell reads its script as it goes, so the old one is not written over.
    for (const name of ["installed", "brake", "units"]) rmSync(this.#path(name), { recursive: true, force: true });
    cpSync(join(this.#site.programDir, "host/brake"), this.#folder, { recursive: true });
    appendFileSync(this.#path(`units/${BRAKE_UNIT}`), orderedBefore(kubeletUnit));
    replaceFile(this.#path("seconds"), seconds);
    await runLines(this.#site, `start ${BRAKE_UNIT}`, [
      `[ -p ${this.#path("bell")} ] || mkfifo -m 600 ${this.#path("bell")}`,
      `cp -R ${this.#path("units")}/. ${this.#unitDir}`,
      "systemctl daemon-reload",
      `systemctl restart ${BRAKE_UNIT}`,
    ]).finally(() => this.#openBell());
    replaceFile(this.#path("installed"), stamp);
  }

  async remove(): Promise<void> {
    if (!existsSync(this.#folder)) return;
    const units = [BRAKE_UNIT, BRAKE_UNMOUNT_UNIT].join(" ");
    await runLines(this.#site, `remove ${BRAKE_UNIT}`, [
      `systemctl stop ${units} || true`,
      `cd ${this.#unitDir}`,
      `rm -f ${units}`,
      `for file in *.scope.d/${BRAKE_DROP_IN}; do`,
      '  [ ! -e "$file" ] || { rm "$file" && rmdir --ignore-fail-on-non-empty "${file%/*}"; }',
      "done",
      "systemctl daemon-reload",
      `systemctl reset-failed ${units} || true`,
    ]);
    rmSync(this.#folder, { recursive: true, force: true });
  }

  /** For the process that has claimed the node. `onRing` is called often, and is a hint only: ask systemd. */
  listen(onRing: () => void): void {
    this.#onRing = onRing;
    rmSync(this.#path("done"), { force: true });
    this.#openBell();
  }

  /** Lets the brake's stop end. */
  sayDone(): void {
    if (existsSync(this.#folder)) replaceFile(this.#path("done"), "");
  }

  /** A pipe, as a node's inotify instances are often used up. Open for writing too, it never reaches an end. */
  #openBell(): void {
    if (!this.#onRing || !existsSync(this.#path("bell"))) return;
    this.#bell?.destroy();
    const fd = openSync(this.#path("bell"), constants.O_RDWR | constants.O_NONBLOCK);
    this.#bell = new Socket({ fd, writable: false }).on("data", this.#onRing).unref();
  }

  #path(name: string): string {
    return join(this.#folder, name);
  }

  #read(name: string): string | undefined {
    return existsSync(this.#path(name)) ? readFileSync(this.#path(name), "utf8") : undefined;
  }
}
