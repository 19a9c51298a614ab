/**
 * What the DaemonSet's pod puts on its host. The units are the package's under other names, so that both forms keep
 * one order, and neither ever removes a file of the other's.
 */
import { createHash } from "node:crypto";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { name } from "../../package.json";
import { CLAIM_FILE, DEPUTY_CONFIG_FILE, DEPUTY_DIR, BRAKE_DIR, RUN_DIR } from "../../src/base/paths.ts";
import { DEPUTY_UNIT } from "../../src/host/deputy.ts";
import { BRAKE_DROP_IN, BRAKE_UNIT, BRAKE_UNMOUNT_UNIT } from "../../src/host/brake.ts";
import { AGENT_UNIT } from "../../src/host/systemd.ts";
import { ROOT } from "../bundle.ts";
import { installData } from "../stage-files.ts";

const PROGRAM_DIR = `/usr/lib/${name}`;
const UNMOUNT_UNIT = `${name}-unmount.service`;
const HEADER = `# Written by the pod of the ${name} DaemonSet, which also removes it.`;

const source = (path: string): string => readFileSync(join(ROOT, path), "utf8");
const fileOf = (...lines: readonly string[]): string => `${[HEADER, ...lines].join("\n")}\n`;

/** The settings of one of the package's files, with the brake's units in place of the package's. */
function linesOf(unit: string): string[] {
  return source(`systemd/${unit}`)
    .replaceAll(AGENT_UNIT, BRAKE_UNIT)
    .replaceAll(UNMOUNT_UNIT, BRAKE_UNMOUNT_UNIT)
    .split("\n")
    .filter((line) => !/^(#|$|Documentation=)/.test(line));
}

function brakeUnit(): string {
  return fileOf(
    "[Unit]",
    `Description=Wait for the pod of ${name} when the host shuts down`,
    ...linesOf(AGENT_UNIT).filter((line) => /^(Before|After|Wants)=/.test(line)),
    "IgnoreOnIsolate=yes",
    "[Service]",
    `ExecStart=/bin/sh ${BRAKE_DIR}/brake start`,
    `ExecStop=-/bin/sh ${BRAKE_DIR}/brake stop`,
    `SyslogIdentifier=${name}`,
    // The script ends by the agent's budget.
    "TimeoutStopSec=infinity",
    "OOMScoreAdjust=-999",
  );
}

function unmountUnit(): string {
  const lines = linesOf(UNMOUNT_UNIT).map((line) => line.replace(PROGRAM_DIR, `/bin/sh ${BRAKE_DIR}`));
  return fileOf(...lines, "[Unit]", "IgnoreOnIsolate=yes");
}

function deputyUnit(): string {
  const own = /^(Description|Wants|Exec\w+|EnvironmentFile|Restart)=/;
  return fileOf(
    ...linesOf(AGENT_UNIT).filter((line) => !own.test(line)),
    "[Unit]",
    `Description=Stand in for the pod of ${name} while it does not run`,
    // So it has finished before the brake lets the containers go.
    `After=${BRAKE_UNIT}`,
    `ConditionPathExists=${DEPUTY_DIR}/installed`,
    "[Service]",
    // A pod that hands the node over takes a moment to exit.
    `ExecCondition=/bin/sh -c 'mkdir -p -m 700 ${RUN_DIR} && flock --wait 2 ${CLAIM_FILE} true'`,
    `ExecStart=/bin/sh ${DEPUTY_DIR}/agent run`,
    "Restart=on-failure",
  );
}

function deputyLauncher(): string {
  return source("packaging/deb/launcher")
    .replaceAll(PROGRAM_DIR, DEPUTY_DIR)
    .replace(/^#!.*\n/, `$&export KSA_DEPUTY=1 KSA_CONFIG=${DEPUTY_CONFIG_FILE}\n`);
}

/** By their paths in the folder `host`. What is in brake/units goes to /run/systemd/system. */
export function hostFileTexts(): Record<string, string> {
  const dropIns = readdirSync(join(ROOT, "systemd"))
    .filter((entry) => entry.endsWith(".scope.d"))
    .map((folder) => [`brake/units/${folder}/${BRAKE_DROP_IN}`, fileOf(...linesOf(`${folder}/${name}.conf`))] as const);
  return {
    "brake/brake": source("packaging/image/host/brake"),
    "brake/unmount-leftovers": source("packaging/deb/unmount-leftovers"),
    [`brake/units/${BRAKE_UNIT}`]: brakeUnit(),
    [`brake/units/${BRAKE_UNMOUNT_UNIT}`]: unmountUnit(),
    ...Object.fromEntries(dropIns),
    [DEPUTY_UNIT]: deputyUnit(),
    agent: deputyLauncher(),
  };
}

/** Call once the program is below `root`: the stamp covers all of it, and tells a pod whether its host's copy is current. */
export function stageHostUnits(root: string): void {
  const folder = join(root, PROGRAM_DIR);
  for (const [path, text] of Object.entries(hostFileTexts())) installData(join(folder, "host", path), text);
  chmodSync(join(folder, "host/agent"), 0o755);
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const hash = createHash("sha256");
  for (const path of files.map((entry) => join(entry.parentPath, entry.name)).sort())
    hash.update(path.slice(folder.length)).update(readFileSync(path));
  installData(join(folder, "host/stamp"), hash.digest("hex"));
}
