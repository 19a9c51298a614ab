import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** Runs a program to its end, whatever its exit status. */
export function attempt(program, args, { input = "", ...options } = {}) {
  return new Promise((resolve) => {
    const child = execFile(
      program,
      args,
      { maxBuffer: 256 << 20, timeout: 300_000, ...options },
      (error, stdout, stderr) =>
        resolve({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr: stderr || (error?.message ?? "") }),
    );
    child.stdin.on("error", () => {}).end(input);
  });
}

/** Runs a program and returns its standard output; throws with its error output if it fails. */
export async function run(program, args, options) {
  const { status, stdout, stderr } = await attempt(program, args, options);
  if (status !== 0) throw new Error(`${program} ${args.join(" ")} ended with ${status}:\n${stderr}${stdout}`);
  return stdout;
}

/** Runs a program on this terminal and returns its exit status. */
export async function runVisibly(program, args, options = {}) {
  const [status] = await once(spawn(program, args, { stdio: "inherit", ...options }), "exit");
  return status ?? 1;
}

export function findProgram(name, folders = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin", "/sbin"]) {
  return folders
    .map((folder) => join(folder, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}

let patience = 1;

/** Call at the top of a test file whose node is slow. Every `waitFor` then gives up that many times later. */
export function stretchWaits(factor) {
  patience = factor;
}

/**
 * Polls until `probe` gives something truthy, and returns that. A probe that throws is tried again. A pause is
 * `slowness` times as long as the probe was, so that one which starts programs leaves the processors to the nodes.
 */
export async function waitFor(what, probe, timeoutMs = 60_000, slowness = 3) {
  const deadline = performance.now() + patience * timeoutMs;
  for (;;) {
    const startMs = performance.now();
    let cause;
    try {
      const found = await probe();
      if (found) return found;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadline)
      throw new Error(`Gave up after ${(patience * timeoutMs) / 1000}s waiting for ${what}`, { cause });
    await sleep(Math.max(100, Math.min(slowness * (performance.now() - startMs), 1000)));
  }
}
