import { chmodSync, copyFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { leaveOutUnused } from "./left-out.ts";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));

const PROTOS = ["runtime/cri.proto", "volumes/csi.proto", "volumes/registration.proto"];

/** Builds the program and its libraries into `outDir`, as files that need nothing but Node. Returns the files read. */
export async function bundle(outDir: string): Promise<string[]> {
  rmSync(outDir, { recursive: true, force: true });
  const { metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: ["src/cli/main.ts", "src/cli/uninstall-hook.ts"],
    outdir: outDir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    minifyWhitespace: true,
    minifySyntax: true,
    metafile: true,
    plugins: [leaveOutUnused()],
    // dbus-next asks for these on paths that the agent never takes.
    external: ["usocket", "x11"],
    // The CommonJS libraries in the bundle expect these two names.
    banner: {
      js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url),__dirname=import.meta.dirname;',
    },
    logLevel: "warning",
  });
  for (const proto of PROTOS) copyFileSync(join(ROOT, "src", proto), join(outDir, basename(proto)));
  chmodSync(join(outDir, "main.mjs"), 0o755);
  return Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs));
}
