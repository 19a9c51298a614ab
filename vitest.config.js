import { defineConfig } from "vitest/config";
import { labCount } from "./test/runner/lab-count.ts";
import { labPool } from "./test/runner/lab-pool.ts";
import { SlowestFirst } from "./test/runner/slowest-first.ts";

const e2eFiles = (...names) => names.map((name) => `test/e2e/${name}.test.ts`);
/** These have about a second to spare, so each of their labs gets a whole processor. */
const TIGHT = e2eFiles("api-outage", "logind-limit", "plan", "on-k3s", "on-microk8s");
/** These need all the processors. */
const ALONE = e2eFiles("full-node", "kube-proxy");
/** The emulator keeps two processors busy. */
const EMULATED = ["test/hosts/qemu.test.ts"];
const halfTheLabs = Math.ceil(labCount() / 2);

const project = (name, { expect, ...options }) => ({
  test: { name, include: [`test/${name}/**/*.test.ts`], expect: { requireAssertions: true, ...expect }, ...options },
});

/** Without the parts that test/run.ts builds, these files can be listed but not run. */
const realNodes = {
  pool: process.env.KSA_LAB_PARTS ? labPool(JSON.parse(process.env.KSA_LAB_PARTS)) : "forks",
  testTimeout: 240_000,
  hookTimeout: 300_000,
  // Most probes start a program, and at the default of 50 ms they would take a processor.
  expect: { poll: { interval: 250 } },
};

const otherHosts = { ...realNodes, testTimeout: 900_000, hookTimeout: 900_000 };

export default defineConfig({
  test: {
    allowOnly: false,
    maxWorkers: "100%",
    sequence: { sequencer: SlowestFirst },
    teardownTimeout: 30_000,
    projects: [
      project("unit", { testTimeout: 60_000 }),
      project("package", { testTimeout: 300_000, hookTimeout: 300_000 }),
      project("e2e", {
        ...realNodes,
        exclude: [...TIGHT, ...ALONE],
        maxWorkers: labCount(),
        sequence: { groupOrder: 1 },
      }),
      project("e2e-tight", { ...realNodes, include: TIGHT, maxWorkers: halfTheLabs, sequence: { groupOrder: 2 } }),
      project("e2e-alone", { ...realNodes, include: ALONE, maxWorkers: 1, sequence: { groupOrder: 3 } }),
      project("cluster", {
        ...realNodes,
        testTimeout: 600_000,
        maxWorkers: halfTheLabs,
        sequence: { groupOrder: 4 },
      }),
      project("hosts", { ...otherHosts, exclude: EMULATED, maxWorkers: labCount(), sequence: { groupOrder: 5 } }),
      project("hosts-alone", { ...otherHosts, include: EMULATED, maxWorkers: 1, sequence: { groupOrder: 6 } }),
    ],
  },
});
