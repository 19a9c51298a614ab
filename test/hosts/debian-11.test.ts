// Stands for Ubuntu 20.04 and 22.04, where root's `reboot` does not go through logind.
import { expect } from "vitest";
import { findingOf } from "../e2e/operator.ts";
import { hostCases, uninstallCase } from "./cases.ts";
import { factsOf } from "./facts.ts";

hostCases({
  async isHost(s) {
    expect(await factsOf(s.node)).toMatchObject({ release: "bullseye", systemd: 247, glibc: "2.31" });
    expect((await findingOf(s, "bypass")).message).toMatch(/systemd 247, root's .*reboot.* bypass logind/);
  },
  // The cases assert that logind has announced nothing.
  bypass: (node) => node.trySh("reboot"),
});

uninstallCase();
