import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cached } from "./cache.ts";
import { run } from "./shell.ts";

export const WORKLOAD_IMAGE = "lab.invalid/workload:1";
const PAUSE_IMAGE = "lab.invalid/pause:1";
const APPLETS = ["sh", "cat", "date", "dd", "false", "head", "httpd", "kill", "mkfifo", "nc", "sleep", "tr", "true"];

const SCRIPTS = {
  "bin/workload": readFileSync(new URL("workload.sh", import.meta.url), "utf8"),
  "bin/ledger": readFileSync(new URL("ledger.sh", import.meta.url), "utf8"),
  "bin/pause": "#!/bin/sh\ntrap 'exit 0' TERM INT\nwhile :; do sleep 3600 & wait $!; done\n",
  "www/cgi-bin/prestop":
    '#!/bin/sh\necho "PRESTOP $HTTP_X_LAB" >/tmp/report\nprintf "Content-Type: text/plain\\r\\n\\r\\nok"\n',
};

function fillLayer(folder, busybox) {
  for (const path of ["bin", "tmp", "www/cgi-bin"]) mkdirSync(join(folder, "layer", path), { recursive: true });
  copyFileSync(busybox, join(folder, "layer/bin/busybox"));
  for (const applet of APPLETS) symlinkSync("busybox", join(folder, "layer/bin", applet));
  for (const [path, text] of Object.entries(SCRIPTS)) writeFileSync(join(folder, "layer", path), text, { mode: 0o755 });
}

/** Packs `folder`/layer as an image of one layer with these tags, into `folder`/images.tar. */
export async function packImage(folder, tags, settings) {
  await run("tar", ["-C", join(folder, "layer"), "-cf", join(folder, "layer.tar"), "."]);
  const digest = createHash("sha256")
    .update(readFileSync(join(folder, "layer.tar")))
    .digest("hex");
  const config = {
    os: "linux",
    architecture: process.arch === "x64" ? "amd64" : process.arch,
    config: settings,
    rootfs: { type: "layers", diff_ids: [`sha256:${digest}`] },
  };
  const manifest = [{ Config: "config.json", RepoTags: tags, Layers: ["layer.tar"] }];
  writeFileSync(join(folder, "config.json"), JSON.stringify(config));
  writeFileSync(join(folder, "manifest.json"), JSON.stringify(manifest));
  await run("tar", ["-C", folder, "-cf", join(folder, "images.tar"), "manifest.json", "config.json", "layer.tar"]);
}

/** An archive for `ctr images import` with the workload and pause images, so that no registry is needed. */
export async function imageArchive(rootfs) {
  const folder = await cached("images", { rootfs, APPLETS, SCRIPTS }, async (folder) => {
    fillLayer(folder, ["usr/bin/busybox", "bin/busybox"].map((path) => join(rootfs, path)).find(existsSync));
    await packImage(folder, [WORKLOAD_IMAGE, PAUSE_IMAGE], { Env: ["PATH=/bin"], Cmd: ["/bin/pause"] });
  });
  return join(folder, "images.tar");
}
