import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { bundle } from "../../packaging/bundle.ts";
import { attempt } from "../lab/shell.ts";

const NOBODY = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};

/** Builds the program for one test file, in a folder that is also the home of the user, never root, who runs it. */
export function useBuiltCli() {
  const folder = mkdtempSync(join(tmpdir(), "ksa-cli-"));
  beforeAll(async () => {
    chmodSync(folder, 0o755);
    // The Node that runs the tests may be under root's home.
    copyFileSync(process.execPath, join(folder, "node"));
    await bundle(join(folder, "app"));
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  const run = (program, args, { env, ...options } = {}) =>
    attempt(program, args, {
      cwd: folder,
      env: { HOME: folder, PATH: "/usr/bin:/bin", ...env },
      ...NOBODY,
      ...options,
    });
  return {
    folder,
    cli: (args, options?) => run(join(folder, "node"), ["app/main.mjs", ...args], options),
    onTerminal: (line) => run("script", ["-qec", `stty cols 80; ./node app/main.mjs ${line}`, "/dev/null"]),
    file(name, content, mode = 0o644) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), typeof content === "string" ? content : JSON.stringify(content), { mode });
      return name;
    },
  };
}
