import { defineConfig } from "vitest/config";

const project = (name, options) => ({ test: { name, include: [`test/${name}/**/*.test.ts`], ...options } });

export default defineConfig({
  test: {
    allowOnly: false,
    projects: [
      project("unit", { testTimeout: 60_000, expect: { requireAssertions: true } }),
      project("package", { testTimeout: 300_000, hookTimeout: 300_000, expect: { requireAssertions: true } }),
      // One process runs all the files in turn, so that they share one lab.
      project("e2e", {
        isolate: false,
        fileParallelism: false,
        testTimeout: 240_000,
        hookTimeout: 300_000,
        expect: { requireAssertions: true },
      }),
    ],
  },
});
