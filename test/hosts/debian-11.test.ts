// Stands for Ubuntu 20.04 and 22.04, where root's `reboot` does not go through logind.
import { expect } from "vitest";
import { hostCases } from "./cases.ts";
import { factsOf } from "./facts.ts";

hostCases({
  isHost: async ({ node }) =>
    expect(await factsOf(node)).toMatchObject({ release: "bullseye", systemd: 247, glibc: "2.31" }),
  bypass: (node) => node.trySh("reboot"),
});
