import { afterEach, expect, test, vi } from "vitest";
import { readPoweroffFlags } from "../../../src/config/flags.ts";

const read = (line) => readPoweroffFlags(line.split(" "));
afterEach(() => vi.unstubAllEnvs());

test.each([
  ["poweroff", {}],
  ["poweroff --cluster --within 1m30s", { cluster: true, within: 90_000 }],
  ["-o json poweroff --reboot --reason=a-b --dry-run", { reboot: true, reason: "a-b", dryRun: true }],
  ["poweroff --config /no/such/file --within=0s", { within: 0 }],
])("%s is understood", (line, flags) => {
  expect(read(line)).toEqual(flags);
});

test.each([
  ...["--reason", "--config", "--kubeconfig", "--node-name", "--within", "-o"].map((flag) => `${flag} --dry-run`),
  ...["--node-name node-b", "node-b", "--clutser", "--cluster=false", "--within 60", "--within -5s", "--within"],
  ...["--dryrun", "-o html", "--help", "--version"],
])("poweroff %s powers nothing off", (flags) => {
  expect(read(`poweroff ${flags}`)).toBeUndefined();
});

test("no variable keeps the host up", () => {
  for (const name of ["KSA_OUTPUT", "KSA_NODE_NAME", "KSA_CONFIG", "KSA_KUBECONFIG"]) vi.stubEnv(name, "-wrong");
  expect(read("poweroff --cluster")).toEqual({ cluster: true });
});
