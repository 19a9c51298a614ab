import { expect, test } from "vitest";
import { postgres } from "../support/pods.ts";
import { findingOf } from "./fakes.ts";

test("CloudNativePG's own setting is advised before a longer budget", async () => {
  const { result, fix } = await findingOf("grace", { pods: [postgres("pg-1")] });
  expect(result).toBe("warn");
  expect(fix).toMatch(/^ {2}kubectl .*\/pg \\\n {4}.*"smartShutdownTimeout":20\}\}'$[^]*shutdownGracePeriod: 260s/m);
});

test("the advised value fits what logind allows", async () => {
  const { fix } = await findingOf("grace", { pods: [postgres("pg-1")], limitMs: 30_000 });
  expect(fix).toContain('"smartShutdownTimeout":11}');
});
