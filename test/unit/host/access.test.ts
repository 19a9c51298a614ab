import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { DIRECT_ACCESS, throughHostScripts } from "../../../src/host/access.ts";
import { HostScripts } from "../../../src/host/host-scripts.ts";
import { readKubeletSetup } from "../../../src/host/kubelet-setup.ts";
import { ACCOUNT_DIR, writePodKubeconfig } from "../../../src/host/pod-kubeconfig.ts";
import { filesWith } from "../doctor/fakes.ts";
import { FakeClock } from "../support/fake-node.ts";
import { scratchFolder } from "../support/temporary.ts";

const POD = { uid: "uid", namespace: "kube-system", name: "agent", apiServer: undefined };

/** Runs a unit's command with the real shell, as systemd would. */
const shellSystemd = {
  async startTransient(_, { ExecStart: [, [[program, argv]]] }) {
    execFile(program, argv.slice(1), () => {});
  },
};
const podAccess = (folder = scratchFolder()) =>
  throughHostScripts(new HostScripts(shellSystemd, systemClock, folder), POD, systemClock);

test("a pod reads what the unit reads: files, empty ones, folders, links and what is absent", async () => {
  const root = scratchFolder();
  mkdirSync(join(root, "folder"));
  writeFileSync(join(root, "text"), "+one\n\n\0two");
  writeFileSync(join(root, "empty"), "");
  writeFileSync(join(root, ".hidden"), "");
  for (const [name, target] of Object.entries({ masked: "/dev/null", dangling: "nowhere", linked: "folder" }))
    symlinkSync(target, join(root, name));

  const view = async ({ files }, path) => [
    await files.read(path),
    (await files.list(path)).sort(),
    await files.linkTarget(path),
  ];
  const inPod = podAccess();
  for (const name of [...readdirSync(root), ".", "absent", "text/below"]) {
    const path = join(root, name);
    expect([name, await view(inPod, path)]).toEqual([name, await view(DIRECT_ACCESS, path)]);
  }
});

test("no name or content is taken for shell syntax, and an errand leaves nothing behind", async () => {
  const [root, errandFolder] = [scratchFolder(), scratchFolder()];
  const access = podAccess(errandFolder);
  const hostile = fc.string({ unit: fc.constantFrom(..."'\"$`\\;&|*?%() \n-#~aé"), minLength: 1 });
  const property = fc.asyncProperty(hostile, hostile, async (name, content) => {
    const path = join(root, "new", name);
    await access.write(path, content);
    expect([readFileSync(path, "utf8"), await access.files.read(path)]).toEqual([content, content]);
    expect(statSync(path).mode & 0o777).toBe(0o644);
    await access.remove(path);
    expect(readdirSync(join(root, "new"))).toEqual([]);
  });
  await fc.assert(property, { seed: 5, numRuns: 40 });
  expect(readdirSync(errandFolder)).toEqual([]);
});

test("an errand that fails gives the host's words, and one that never runs is given up", async () => {
  const failing = new HostScripts(shellSystemd, systemClock, scratchFolder()).run(
    "try",
    "echo no room >&2; false; true",
  );
  await expect(failing).rejects.toMatchObject({ message: "the host could not try", cause: { message: "no room" } });

  const clock = new FakeClock();
  const lost = new HostScripts({ startTransient: async () => {} }, clock, scratchFolder())
    .run("try", "true")
    .catch((error) => error);
  await clock.advance(6000);
  expect((await lost).cause.message).toBe("it did not end in time");
});

test("the mount table is the host's, under the real name of a linked folder", async () => {
  const link = join(scratchFolder(), "kubelet");
  symlinkSync("/dev", link);
  const [viaErrand, direct] = await Promise.all([podAccess().mountTable(link), DIRECT_ACCESS.mountTable(link)]);
  expect([viaErrand.pathOf("pts"), viaErrand.places()]).toEqual(["/dev/pts", direct.places()]);
  expect(direct.places()).not.toEqual([]);
});

test("callers share a reading of the mount table, but never one that began before they asked; a failed one is tried again", async () => {
  const [clock, readings] = [new FakeClock(), []];
  const run = () => new Promise((resolve, reject) => readings.push({ resolve, reject }));
  const access = throughHostScripts({ run }, POD, clock);
  const tableWith = (place) => `/k\n1 1 0:1 / /k/${place} rw - tmpfs none rw\n`;
  const tables = [access.mountTable("/k")];
  await clock.advance(0);
  readings[0].reject(new Error("systemd is busy"));
  await clock.advance(1000);
  tables.push(access.mountTable("/k"), access.mountTable("/k"));
  readings[1].resolve(tableWith("early"));
  await clock.advance(0);
  readings[2].resolve(tableWith("late"));
  expect((await Promise.all(tables)).map((table) => table.places())).toEqual([["early"], ["late"], ["late"]]);
  expect(readings).toHaveLength(3);
});

test("a failed errand is not taken for a kubelet with no configuration", async () => {
  const unit = { ExecStart: [["kubelet", ["kubelet", "--config=/config.yaml"]]] };
  const { files } = throughHostScripts({ run: () => Promise.reject(new Error("no bus")) }, POD, systemClock);
  await expect(readKubeletSetup({ property: async (_, name) => unit[name] ?? [] }, "kubelet", files)).rejects.toThrow(
    "no bus",
  );
});

const KUBELETS = `
clusters:
  - { name: old, cluster: { server: "https://old" } }
  - { name: new, cluster: { server: "https://10.0.0.1:6443", tls-server-name: api, certificate-authority: pki/ca.crt } }
contexts: [{ name: node, context: { cluster: new, user: node } }]
current-context: node
users: [{ name: node, user: { token: KUBELETS-SECRET } }]`;

async function podKubeconfig(pod, kubelets) {
  const files = filesWith({ "/k8s/pki/ca.crt": "AUTHORITY", ...(kubelets && { "/k8s/kubelet.conf": kubelets }) });
  return JSON.parse(readFileSync(await writePodKubeconfig(pod, files, "/k8s/kubelet.conf", scratchFolder()), "utf8"));
}

test("a pod takes the kubelet's address and authority, and not its credentials", async () => {
  const config = await podKubeconfig(POD, KUBELETS);
  expect(config.clusters[0].cluster).toEqual({
    server: "https://10.0.0.1:6443",
    "tls-server-name": "api",
    "certificate-authority-data": btoa("AUTHORITY"),
  });
  expect(config.users).toEqual([{ name: "pod", user: { tokenFile: `${ACCOUNT_DIR}/token` } }]);
});

test("apiServer outranks the kubelet's address", async () => {
  const { clusters } = await podKubeconfig({ ...POD, apiServer: "https://direct" }, KUBELETS);
  expect(clusters[0].cluster).toEqual({ server: "https://direct", "certificate-authority": `${ACCOUNT_DIR}/ca.crt` });
});

test.each([undefined, "token: [KUBELETS-SECRET", "clusters: []"])(
  "the kubeconfig %j names the value to set, and is not quoted",
  async (text) => {
    const error = await podKubeconfig(POD, text).catch((error) => error);
    expect([error.message, error.cause]).toEqual([
      "the kubelet's /k8s/kubelet.conf gives no API address; set the chart's value apiServer",
      undefined,
    ]);
  },
);
