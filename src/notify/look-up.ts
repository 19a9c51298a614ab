import { execFile } from "node:child_process";
import type { LookupAddress } from "node:dns";
import { promisify } from "node:util";

const SCRIPT = `require("node:dns").lookup(process.env.NAME, { all: true }, (error, found) =>
  console.log(JSON.stringify({ code: error?.code, found })))`;

/**
 * Asks the system's resolver, in a process that can be ended. Here, a lookup that hangs could not be: it would hold a
 * thread that the API's lookups and the files need, and the agent's exit would wait for it.
 */
export async function lookUp(name: string, signal: AbortSignal): Promise<LookupAddress[]> {
  // Not as an argument, which every user of the host can see.
  const env = { ...process.env, NAME: name };
  const { stdout } = await promisify(execFile)(process.execPath, ["--eval", SCRIPT], { env, signal });
  const { code, found } = JSON.parse(stdout) as { code?: string; found?: LookupAddress[] };
  if (!found?.length) throw Object.assign(new Error("the lookup failed"), { code });
  return found;
}
