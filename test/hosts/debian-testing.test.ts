import { expect } from "vitest";
import { hostCases, uninstallCase } from "./cases.ts";
import { factsOf } from "./facts.ts";

hostCases({
  async isHost({ node }) {
    const facts = await factsOf(node);
    expect(facts).toMatchObject({ cgroups: "v2", runtime: expect.stringMatching(/^containerd:\/\/2\./) });
    expect(facts.systemd).toBeGreaterThanOrEqual(258);
  },
});

uninstallCase();
