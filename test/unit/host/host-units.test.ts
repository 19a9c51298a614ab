// The scripts really run, in scratch folders, with a systemctl that only takes notes.
import { execFileSync } from "node:child_process";
import {
  chmodSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { hostFileTexts, stageHostUnits } from "../../../packaging/image/host-units.ts";
import { installData } from "../../../packaging/stage-files.ts";
import { systemClock } from "../../../src/base/clock.ts";
import { CLAIM_FILE, DEPUTY_DIR, BRAKE_DIR } from "../../../src/base/paths.ts";
import { removeUnits } from "../../../src/host/host-units.ts";
import { Deputy, DEPUTY_UNIT } from "../../../src/host/deputy.ts";
import { Brake, BRAKE_DROP_IN, BRAKE_UNIT, BRAKE_UNMOUNT_UNIT } from "../../../src/host/brake.ts";

const INSTALL = ["daemon-reload", `try-restart --job-mode=fail ${BRAKE_UNIT}`];
const START = `start ${BRAKE_UNIT} fail`;

function scratchHost() {
  const root = mkdtempSync(join(tmpdir(), "ksa-units-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const [programDir, units, folder] = ["usr/lib/kubelet-shutdown-agent", "units", "own"].map((path) =>
    join(root, path),
  );
  const release = (node = "") => {
    installData(join(programDir, "node"), `#!/bin/sh\n${node}`);
    chmodSync(join(programDir, "node"), 0o755);
    stageHostUnits(root);
  };
  release();
  installData(join(units, "cri-containerd-.scope.d/kubelet-shutdown-agent.conf"), "the package's");
  const host = { root, units, folder, release, isUp: false, calls: [] };
  const run = async (_, script) => {
    const notes = `systemctl() { echo "call $*"; }\n${script}`;
    const output = execFileSync("sh", ["-ec", notes], { encoding: "utf8", stdio: "pipe" });
    host.calls.push(...[...output.matchAll(/^call (.*)/gm)].map(([, call]) => call));
    return "";
  };
  const exists = async (unit) => statSync(join(units, unit), { throwIfNoEntry: false })?.isFile() === true;
  const systemd = {
    exists,
    property: async (unit) => ((await exists(unit)) ? "loaded" : "not-found"),
    isDown: async () => !host.isUp,
    start: async (unit, mode) => {
      if (host.isMasked) throw new Error("masked");
      host.calls.push(`start ${unit} ${mode}`);
      host.isUp = true;
    },
  };
  const site = { programDir, scripts: { run }, systemd, clock: systemClock };
  return Object.assign(host, {
    site,
    brake: new Brake(site, folder, units),
    deputy: new Deputy(site, folder, units, root),
    files: () => readdirSync(units, { recursive: true }).sort(),
    read: (path) => readFileSync(join(root, path), "utf8"),
  });
}

describe("the units' texts", () => {
  const texts = hostFileTexts();
  const orderOf = (text) => text.match(/^(Before|After)=.*/gm);
  const packaged = readFileSync("systemd/kubelet-shutdown-agent.service", "utf8");

  test("the brake and the deputy have the order of the package's unit, and the deputy its sandbox", () => {
    expect(orderOf(texts[`brake/units/${BRAKE_UNIT}`])).toEqual(orderOf(packaged));
    expect(orderOf(texts[DEPUTY_UNIT])).toEqual([...orderOf(packaged), `After=${BRAKE_UNIT}`]);
    expect(texts[DEPUTY_UNIT]).toContain(packaged.match(/^SystemCallFilter=.*/m)[0]);
  });

  test("every runtime's scopes stop after the brake, and before its unmounts", () => {
    const folders = readdirSync("systemd").filter((name) => name.endsWith(".scope.d"));
    expect(folders).toContain("cri-containerd-.scope.d");
    for (const folder of folders) {
      const order = orderOf(texts[`brake/units/${folder}/${BRAKE_DROP_IN}`]);
      expect(order).toEqual([`Before=${BRAKE_UNIT}`, `After=${BRAKE_UNMOUNT_UNIT}`]);
    }
  });

  test("nothing names a unit or a program of the package's, and the brake's script has the agent's paths", () => {
    const ofThePackage = /kubelet-shutdown-agent(-unmount)?\.service|\/usr\/(lib|bin)\/kubelet-shutdown-agent/;
    expect(Object.keys(texts).filter((path) => ofThePackage.test(texts[path]))).toEqual([]);
    for (const name of [BRAKE_DIR, CLAIM_FILE, DEPUTY_DIR, DEPUTY_UNIT]) expect(texts["brake/brake"]).toContain(name);
  });
});

describe("the brake", () => {
  test("is installed once, follows the budget without a reload, and is removed without the package's files", async () => {
    const host = scratchHost();
    const before = host.files();
    await host.brake.keep("my-kubelet.service", 100_000);
    await host.brake.keep("my-kubelet.service", 130_500);
    expect(host.calls).toEqual([...INSTALL, START]);
    expect(host.read("own/seconds")).toBe("161\n");
    expect(host.read(`units/${BRAKE_UNIT}`)).toMatch(/\[Unit\]\nBefore=my-kubelet\.service\n$/);
    await removeUnits(host.site, host.brake);
    expect([host.files(), existsSync(host.folder)]).toEqual([before, false]);
  });

  test.each([
    ["it has been stopped", (host) => (host.isUp = false), [START]],
    ["the image is another", (host) => host.release("# newer"), INSTALL],
    ["its file is gone", (host) => rmSync(join(host.units, BRAKE_UNIT)), INSTALL],
  ])("is started anew when %s, in a mode that calls no shutdown off", async (_, change, calls) => {
    const host = scratchHost();
    await host.brake.keep("kubelet.service", 1000);
    host.calls = [];
    change(host);
    await host.brake.keep("kubelet.service", 1000);
    expect(host.calls).toEqual(calls);
  });

  test("that is masked costs no further reload", async () => {
    const host = Object.assign(scratchHost(), { isMasked: true });
    for (let round = 0; round < 3; round++)
      await expect(host.brake.keep("kubelet.service", 1000)).rejects.toThrow("masked");
    expect(host.calls).toEqual(INSTALL);
  });

  test("is heard by an agent that listened before it was there, and by a successor, who is not done yet", async () => {
    const host = scratchHost();
    const ring = () => writeFileSync(join(host.folder, "bell"), "\n");
    await new Promise((resolve) => {
      host.brake.listen(resolve);
      void host.brake.keep("kubelet.service", 1000).then(ring);
    });
    host.brake.sayDone();
    expect(existsSync(join(host.folder, "done"))).toBe(true);
    const heard = vi.fn();
    new Brake(host.site, host.folder, host.units).listen(heard);
    expect(existsSync(join(host.folder, "done"))).toBe(false);
    await expect.poll(() => (ring(), heard.mock.calls.length), { interval: 5, timeout: 5000 }).toBeGreaterThan(0);
  });
});

describe("the deputy", () => {
  test("is copied once for each image, takes new settings without that, and is removed whole", async () => {
    const host = scratchHost();
    await host.deputy.keep("kubelet.service", "first");
    await host.deputy.keep("kubelet.service", "second");
    expect([host.calls, host.read("own/config.json")]).toEqual([["daemon-reload"], "second"]);
    expect(statSync(join(host.folder, "config.json")).mode & 0o777).toBe(0o600);
    expect(host.read(`units/multi-user.target.wants/${DEPUTY_UNIT}`)).toContain(
      `ExecStart=/bin/sh ${DEPUTY_DIR}/agent run`,
    );
    host.release("# newer");
    await host.deputy.keep("kubelet.service", "second");
    expect([host.read("own/node"), await host.deputy.start()]).toEqual([expect.stringContaining("newer"), true]);
    await removeUnits(host.site, host.deputy);
    expect([host.files().filter((file) => file.includes("deputy")), existsSync(host.folder)]).toEqual([[], false]);
  });

  test("whose new program does not run on the host is gone, and so is the old one", async () => {
    const host = scratchHost();
    await host.deputy.keep("kubelet.service", "{}");
    host.release("echo GLIBC not found >&2; exit 1");
    await expect(host.deputy.keep("kubelet.service", "{}")).rejects.toThrow("GLIBC not found");
    expect([host.files().filter((file) => file.includes("deputy")), await host.deputy.start()]).toEqual([[], false]);
  });

  test("stays masked", async () => {
    const host = scratchHost();
    symlinkSync("/dev/null", join(host.units, DEPUTY_UNIT));
    await expect(host.deputy.keep("kubelet.service", "{}")).rejects.toThrow("it is masked");
    expect([host.files().includes(DEPUTY_UNIT), existsSync(host.folder)]).toEqual([true, false]);
  });
});
