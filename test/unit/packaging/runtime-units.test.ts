// doctor judges a host by the table in container-scopes.ts, so both forms must install what that says.
import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { hostFileTexts } from "../../../packaging/image/host-units.ts";
import { dropInFolderOf, KNOWN_RUNTIMES } from "../../../src/host/container-scopes.ts";

const SYSTEMD = new URL("../../../systemd/", import.meta.url);

const packageFiles = readdirSync(SYSTEMD, { recursive: true })
  .filter((path) => !path.endsWith(".d"))
  .map((path) => [path, readFileSync(new URL(path, SYSTEMD), "utf8")]);
const podFiles = Object.entries(hostFileTexts()).map(([path, text]) => [path.replace("brake/units/", ""), text]);

describe.each([
  ["the package", "kubelet-shutdown-agent", Object.fromEntries(packageFiles)],
  ["the DaemonSet", "kubelet-shutdown-agent-brake", Object.fromEntries(podFiles)],
])("%s", (_, name, files) => {
  const [holder, unmount] = [`${name}.service`, `${name}-unmount.service`];
  const listsOf = (path, key) =>
    [...files[path].matchAll(new RegExp(`^${key}=(.*)$`, "gm"))].map(([, units]) => units.split(" "));

  test("keeps the scopes of every known runtime up until the agent is done", () => {
    const dropIns = Object.keys(files).filter((path) => path.includes(".scope.d/"));
    expect(new Set(dropIns)).toEqual(new Set(KNOWN_RUNTIMES.map((known) => `${dropInFolderOf(known)}/${name}.conf`)));
    for (const path of dropIns)
      expect([path, listsOf(path, "Before"), listsOf(path, "After")]).toEqual([path, [[holder]], [[unmount]]]);
  });

  test("has every known runtime outlive the agent, and go before the batched unmounts", () => {
    const units = KNOWN_RUNTIMES.flatMap(({ units }) => units);
    expect(listsOf(holder, "After")).toContainEqual(units);
    expect(listsOf(unmount, "Before")).toContainEqual(units);
  });
});
