import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "yaml";
import { description, name, version } from "../../package.json";
import { ROOT } from "../bundle.ts";
import { inspectRuntime } from "../deb/node-runtime.ts";
import { CHART } from "../helm/generated.ts";
import { writeNotices } from "../notices.ts";
import { installData, installProgram } from "../stage-files.ts";
import { stageProgram } from "../stage-program.ts";
import { stageHostUnits } from "./host-units.ts";
import { writeOciArchive } from "./oci-archive.ts";
import { stageSystemFiles } from "./system-files.ts";

/** Builds for this machine's processor, with the Node that runs the build. Returns the archive's path. */
export async function buildImage({ outDir }: { outDir: string }): Promise<string> {
  const { architecture } = inspectRuntime(process.execPath);
  const { image } = parse(readFileSync(join(CHART, "values.yaml"), "utf8")) as { image: { repository: string } };
  const scratch = mkdtempSync(join(tmpdir(), `${name}-image-`));
  try {
    const root = join(scratch, "root");
    await stageRoot(root, process.execPath);
    const config = {
      Entrypoint: ["/usr/bin/supervisor"],
      Env: ["PATH=/usr/bin:/bin"],
      Labels: {
        "org.opencontainers.image.title": name,
        "org.opencontainers.image.version": version,
        "org.opencontainers.image.description": description,
      },
    };
    const archive = join(outDir, `${name}_${version}_${architecture}.oci.tar`);
    mkdirSync(outDir, { recursive: true });
    const content = { repository: image.repository, tag: version, architecture, root, config };
    writeOciArchive(content, join(scratch, "layout"), archive);
    return archive;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

async function stageRoot(root: string, node: string): Promise<void> {
  writeNotices(root, [...(await stageProgram(root, node)), ...stageSystemFiles(root, node)]);
  stageHostUnits(root);
  for (const script of ["supervisor", "probe"])
    installProgram(join(ROOT, "packaging/image", script), join(root, "usr/bin", script));

  installData(join(root, "etc/os-release"), readFileSync("/etc/os-release", "utf8"));
  installData(join(root, "etc/nsswitch.conf"), "hosts: files dns\n");
  installData(join(root, "etc/passwd"), "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n");
  // A runtime's socket is often named by way of /var/run.
  mkdirSync(join(root, "run"));
  symlinkSync("../run", join(root, "var/run"));
}
