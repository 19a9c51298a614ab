// The DaemonSet makes its units from container-scopes.ts, and the package ships the files in systemd/.
import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { RUNTIME_UNITS, SCOPE_DROP_IN_FOLDERS } from "../../../src/host/container-scopes.ts";

const FOLDER = new URL("../../../systemd/", import.meta.url);
const [AGENT, UNMOUNT] = ["kubelet-shutdown-agent.service", "kubelet-shutdown-agent-unmount.service"];

const listsOf = (file, key) =>
  readFileSync(new URL(file, FOLDER), "utf8")
    .split("\n")
    .filter((line) => line.startsWith(`${key}=`))
    .map((line) => line.slice(key.length + 1).split(" "));

test("the package orders the scopes of the same runtimes as the DaemonSet", () => {
  expect(new Set(readdirSync(FOLDER).filter((name) => name.endsWith(".d")))).toEqual(new Set(SCOPE_DROP_IN_FOLDERS));
  for (const folder of SCOPE_DROP_IN_FOLDERS) {
    const file = `${folder}/kubelet-shutdown-agent.conf`;
    expect([file, listsOf(file, "Before"), listsOf(file, "After")]).toEqual([file, [[AGENT]], [[UNMOUNT]]]);
  }
});

test("the same runtimes outlive the agent, and are gone before the batched unmounts", () => {
  expect(listsOf(AGENT, "After")).toContainEqual(RUNTIME_UNITS);
  expect(listsOf(UNMOUNT, "Before")).toContainEqual(RUNTIME_UNITS);
});
