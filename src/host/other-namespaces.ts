/**
 * The mount tables of the host's programs that have a mount namespace of their own, as the kubelet and the runtime have
 * under KUBENSMNT. Those in another PID or user namespace are containers, or an ordinary user's to forge, and are left out.
 */
import { readdirSync, readlinkSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { OtherTable } from "./mounts.ts";

/** Prints what `parseOtherTables` reads. A process that has changed its root shows only a part of its table. */
export const OTHER_TABLES_SCRIPT = `
seen=/proc/1
for p in /proc/[0-9]*; do
  [ "$p/ns/pid" -ef /proc/1/ns/pid ] && [ "$p/ns/user" -ef /proc/1/ns/user ] || continue
  for other in $seen; do
    if [ "$p/ns/mnt" -ef "$other/ns/mnt" ]; then continue 2; fi
  done
  [ "$(readlink "$p/root")" = / ] || continue
  echo "process \${p#/proc/}"
  if cat "$p/mountinfo" "$p/mountinfo"; then seen="$seen $p"; fi
done`;

export function parseOtherTables(output: string): OtherTable[] {
  return output
    .split(/^process /m)
    .slice(1)
    .map((part) => ({ pid: parseInt(part, 10), mountinfo: part.slice(part.indexOf("\n") + 1) }));
}

/** Does what the script does, for a process that sees the host's /proc. */
export async function readOtherTables(): Promise<OtherTable[]> {
  const [ownPids, ownUsers] = [linkOf("1", "ns/pid"), linkOf("1", "ns/user")];
  const seen = new Set([linkOf("1", "ns/mnt"), undefined]);
  const tables: OtherTable[] = [];
  for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    if (linkOf(pid, "ns/pid") !== ownPids) continue;
    const namespace = linkOf(pid, "ns/mnt");
    if (seen.has(namespace) || linkOf(pid, "ns/user") !== ownUsers || linkOf(pid, "root") !== "/") continue;
    const read = (): Promise<string> => readFile(`/proc/${pid}/mountinfo`, "utf8").catch(() => "");
    const mountinfo = (await read()) + (await read());
    if (mountinfo === "") continue;
    seen.add(namespace);
    tables.push({ pid: Number(pid), mountinfo });
  }
  return tables;
}

/** Undefined once the process has ended. These links never block, and there are hundreds. */
function linkOf(pid: string, name: string): string | undefined {
  try {
    return readlinkSync(`/proc/${pid}/${name}`);
  } catch {
    return undefined;
  }
}
