import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { name, version } from "../../package.json";
import { buildDate } from "../build-date.ts";
import { ROOT } from "../bundle.ts";
import { writeNotices } from "../notices.ts";
import { installProgram } from "../stage-files.ts";
import { stageProgram } from "../stage-program.ts";
import { stageControlFiles } from "./control-files.ts";
import { stageDocumentation } from "./documentation.ts";
import { inspectRuntime } from "./node-runtime.ts";

export interface DebOptions {
  readonly outDir: string;
  /** The Node binary to ship; by default, the one that runs the build. */
  readonly node?: string | undefined;
  /** That Node's LICENSE file, if it does not lie beside the binary. */
  readonly nodeLicence?: string | undefined;
}

/** Returns the package's path. The same sources, Node and build date give the same bytes. */
export async function buildDeb({ outDir, node = process.execPath, nodeLicence }: DebOptions): Promise<string> {
  const runtime = inspectRuntime(node);
  const date = buildDate();
  const stage = mkdtempSync(join(tmpdir(), `${name}-deb-`));
  try {
    writeNotices(stage, await stageProgram(stage, node, nodeLicence));
    stageDocumentation(stage, date);
    stageHostFiles(stage);
    stageControlFiles(stage, runtime);
    execFileSync("chmod", ["-R", "u=rwX,go=rX,a-s", stage]);

    const deb = join(outDir, `${name}_${version}_${runtime.architecture}.deb`);
    mkdirSync(outDir, { recursive: true });
    // gzip is the one compression that every supported dpkg reads and that is quick to build.
    execFileSync("dpkg-deb", ["--root-owner-group", "-Zgzip", "-z6", "--build", stage, deb], {
      env: { ...process.env, SOURCE_DATE_EPOCH: String(Math.floor(date.getTime() / 1000)) },
    });
    return deb;
  } catch (cause) {
    const { code, path } = cause as NodeJS.ErrnoException;
    throw code === "ENOENT" && path === "dpkg-deb" ? new Error("dpkg-deb is missing; install dpkg", { cause }) : cause;
  } finally {
    rmSync(stage, { recursive: true, force: true });
  }
}

function stageHostFiles(stage: string): void {
  cpSync(join(ROOT, "systemd"), join(stage, "usr/lib/systemd/system"), { recursive: true });
  installProgram(join(ROOT, "packaging/deb/unmount-leftovers"), join(stage, "usr/lib", name, "unmount-leftovers"));
  cpSync(join(ROOT, "packaging/alerts", `${name}.rules.yaml`), join(stage, "usr/share", name, `${name}.rules.yaml`));
  cpSync(join(ROOT, "packaging/reader/cluster-reader.yaml"), join(stage, "usr/share", name, "cluster-reader.yaml"));
  cpSync(join(ROOT, "packaging/deb/lintian-overrides"), join(stage, "usr/share/lintian/overrides", name));
  // It stays empty: with a conffile in it, dpkg would prompt every admin who already has a config.yaml.
  mkdirSync(join(stage, "etc", name), { recursive: true });
}
