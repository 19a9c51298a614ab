import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/temporary.ts";

const SCRIPT = fileURLToPath(new URL("../../../packaging/deb/unmount-leftovers", import.meta.url));
const VOLUMES = "/var/lib/kubelet/pods/0a-1b/volumes/kubernetes.io";
const TASKS = "/run/containerd/io.containerd.runtime.v2.task";
const UUID = "00aaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee";

const LEFTOVERS = [
  `overlay ${TASKS}/k8s.io/0f/rootfs`,
  "tmpfs /run/containerd/io.containerd.grpc.v1.cri/sandboxes/0f/shm",
  "nsfs /run/netns/cni-0a-1b",
  `tmpfs ${VOLUMES}~projected/kube-api-access-x7`,
  "tmpfs /run/containers/storage/overlay-containers/0f/userdata/shm",
  ...["net", "ipc", "uts"].map((kind) => `nsfs /run/${kind}ns/${UUID}`),
  `tmpfs ${VOLUMES}~downward-api/labels`,
  "tmpfs /data/k8s/pods/0a/volumes/kubernetes.io~secret/tls",
];
const OTHERS = [
  "ext4 /",
  "tmpfs /run",
  "nsfs /run/netns/vpn",
  "nsfs /run/netns/cafe",
  `nsfs /run/netns/netns-${UUID}`,
  "overlay /var/lib/containers/storage/overlay/0f/merged",
  "tmpfs /var/lib/containers/storage/overlay-containers/0f/userdata/shm",
  `overlay ${TASKS}/moby/0f/rootfs`,
  `ext4 ${TASKS}/k8s.io/0f/rootfs/data`,
  `ext4 ${VOLUMES}~csi/pv/mount`,
  `tmpfs ${VOLUMES}~csi/pv/mount`,
  `nfs4 ${VOLUMES}~nfs/share`,
  `tmpfs ${VOLUMES}~empty-dir/cache`,
  `ext4 ${VOLUMES}~secret/tls`,
  String.raw`tmpfs /run\x20/pods/0a/volumes/kubernetes.io~secret/tls`,
];

/** Runs the script among stand-ins for the three programs that it calls, and returns what it gave to umount and to `systemctl stop`. */
function runScript(job, mounts) {
  const folder = scratchFolder();
  const programs = {
    systemctl: `if [ "$1" = stop ]; then printf '%s\\n' "$@" >${folder}/stop.$$; else echo '${job}'; fi`,
    findmnt: `cat <<'END'\n${mounts.join("\n")}\nEND`,
    umount: `printf '%s\\n' "$@" >${folder}/call.$$`,
  };
  for (const [name, text] of Object.entries(programs))
    writeFileSync(join(folder, name), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  const env = { PATH: `${folder}:/usr/bin:/bin` };
  execFileSync("sh", [SCRIPT], { env });
  const wordsOf = (kind) =>
    readdirSync(folder)
      .filter((name) => name.startsWith(`${kind}.`))
      .flatMap((name) => readFileSync(join(folder, name), "utf8").trim().split("\n"));
  return { umount: wordsOf("call"), stop: wordsOf("stop") };
}

const STOPPING = "7 shutdown.target start waiting";

const MANY = Array.from({ length: 15 }, (_, index) =>
  LEFTOVERS.map((line) => line.replace("0", index.toString(16))),
).flat();

test("it takes what pods leave behind, no volume with data, and neither lazily nor by force", () => {
  const paths = MANY.map((line) => line.split(" ")[1]);
  const { umount, stop } = runScript(STOPPING, [...OTHERS, ...MANY]);
  expect(new Set(umount)).toEqual(
    new Set(["--no-canonicalize", "--no-mtab", "--internal-only", ...paths.slice(0, -1)]),
  );
  expect(stop).toEqual(["stop", "--job-mode=ignore-dependencies", paths.at(-1)]);
});

test("the one that systemd gets is no root file system, which may be gone by then", () => {
  const roots = Array.from({ length: 150 }, (_, index) => `overlay ${TASKS}/k8s.io/${index}/rootfs`);
  expect(runScript(STOPPING, [LEFTOVERS[2], ...roots]).stop.at(-1)).toBe("/run/netns/cni-0a-1b");
  const { umount, stop } = runScript(STOPPING, roots);
  expect([umount.filter((word) => word.startsWith("/")).length, stop]).toEqual([150, []]);
});

test.each(["/run/k3s", "/run/k0s", "/var/snap/microk8s/common/run"])("it knows the containerd in %s", (folder) => {
  const moved = (lines) => lines.map((line) => line.replace("/run/containerd/", `${folder}/containerd/`));
  const taken = Object.values(runScript(STOPPING, moved([...OTHERS, ...MANY])))
    .flat()
    .filter((word) => word.startsWith("/"));
  expect(new Set(taken)).toEqual(new Set(moved(MANY).map((line) => line.split(" ")[1])));
});

test.each([
  ["the system is not stopping", "", MANY],
  ["systemd is as quick", STOPPING, [...OTHERS, ...MANY.slice(1)]],
])("it unmounts nothing if %s", (_, job, mounts) => {
  expect(runScript(job, mounts)).toEqual({ umount: [], stop: [] });
});
