import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { SettingsInForce } from "../../../src/config/in-force.ts";
import { Configuration } from "../../../src/daemon/live-settings.ts";
import { settingsOf } from "../support/pods.ts";
import { scratchFolder } from "../support/temporary.ts";

const hook = (name) => ({ name, when: "after-pods", command: [name] });
const SPEC = { hooks: [hook("ours")], notify: [{ urlFile: "/run/secrets/a" }] };
const GOOD = { shutdownGracePeriod: "45s" };
const REFUSAL = /config.yaml:\d: (hooks|notify): not allowed in the pod's annotation/;

afterEach(() => vi.unstubAllEnvs());

function node() {
  const folder = scratchFolder();
  const [config, inMemory, onDisk] = ["config.yaml", "in-force", "last-good"].map((name) => join(folder, name));
  const annotate = (content) => writeFileSync(config, typeof content === "string" ? content : JSON.stringify(content));
  const startPod = (annotation, spec) => {
    annotate(annotation);
    vi.stubEnv("KSA_POD_UID", "uid");
    vi.stubEnv("KSA_POD_CONFIG", spec && JSON.stringify(spec));
    return new Configuration({ config }, new SettingsInForce(inMemory, onDisk), { info() {}, warn() {}, error() {} });
  };
  return { annotate, startPod };
}

test.each([SPEC, {}, undefined])("a pod has its annotation's settings, and the keys %j of its spec", (spec) => {
  const { settings, fault } = node().startPod({ ...GOOD, hooks: [], notify: null }, spec);
  expect([settings, fault]).toEqual([settingsOf({ ...GOOD, ...spec }), undefined]);
});

test.each([
  { ...GOOD, hooks: [hook("theirs")] },
  { ...GOOD, hooks: "nonsense" },
  { ...GOOD, notify: [{ url: "https://theirs.example.com" }] },
  `shutdownGracePeriod: 45s\n<<: {hooks: [${JSON.stringify(hook("theirs"))}]}\n`,
])("the annotation %j is refused, and the node's first pod goes on with the rest of it", async (annotation) => {
  const { startPod } = node();
  const first = startPod(annotation, SPEC);
  expect([first.settings, first.fault.message]).toEqual([
    settingsOf({ ...GOOD, ...SPEC }),
    expect.stringMatching(REFUSAL),
  ]);
  await first.commit();
  expect(startPod({ wrong: 1 }, { hooks: "wrong too" }).settings).toEqual(first.settings);
});

test("an annotation that gains a hook changes nothing, by a reload or by a restart", async () => {
  const { annotate, startPod } = node();
  const running = startPod(GOOD, SPEC);
  await running.commit();
  const changed = { shutdownGracePeriod: "1s", hooks: [hook("theirs")] };
  annotate(changed);
  await expect(running.reload({ vet: vi.fn(), apply: vi.fn(), restart: vi.fn() })).rejects.toThrow(REFUSAL);
  const expected = settingsOf({ ...GOOD, ...SPEC });
  expect([running.settings, startPod(changed, SPEC).settings]).toEqual([expected, expected]);
});

test("a hook that an upgrade has removed does not come back with the last good settings", async () => {
  const { startPod } = node();
  await startPod(GOOD, SPEC).commit();
  expect(startPod({ wrong: 1 }, {}).settings).toEqual(settingsOf(GOOD));
});

test("a wrong spec is named, and the last good settings stand in with their hooks", async () => {
  const { startPod } = node();
  await startPod(GOOD, SPEC).commit();
  const { settings, fault } = startPod({}, { hooks: [hook("a"), hook("a")] });
  expect([settings, fault.message]).toEqual([
    settingsOf({ ...GOOD, ...SPEC }),
    expect.stringMatching(/^KSA_POD_CONFIG:1: hooks\[1\]: .*same name/),
  ]);
});
