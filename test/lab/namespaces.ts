import { spawn } from "node:child_process";
import { removeCgroups } from "./cgroups.ts";
import { waitFor } from "./shell.ts";

/** For `setpriv`: the program that follows dies with this process. */
export const DIE_WITH_PARENT = ["--pdeathsig", "KILL"];

const NAMESPACES = ["--net", "--pid", "--fork", "--kill-child", "--mount", "--mount-proc"];
/** The shell stays as PID 1 to reap orphans. */
const INIT = ["sh", "-c", '"$@"; exit $?', "lab"];

/**
 * Starts `command` in network, PID and mount namespaces of its own, where it may call `startLab`. Nothing inside can
 * reach out, and everything inside dies with the command or with this process.
 */
export function spawnInNamespaces(lab, command, { env = process.env, ...options } = {}) {
  return spawn("setpriv", [...DIE_WITH_PARENT, "unshare", ...NAMESPACES, ...INIT, ...command], {
    stdio: "inherit",
    env: { ...env, PATH: `${env.PATH}:/usr/sbin:/sbin`, KSA_LAB: JSON.stringify(lab) },
    ...options,
  });
}

/** What `spawnInNamespaces` was given. */
export function enclosingLab() {
  if (!process.env.KSA_LAB) throw new Error("Real-node tests run inside the lab: npm run test:e2e -- [FILE]");
  return JSON.parse(process.env.KSA_LAB);
}

export function removeCgroupsOnceEmpty(id) {
  return waitFor("the lab's processes to end", () => (removeCgroups(`ksa-lab-${id}-`), true), 20_000);
}
