import { expect } from "vitest";
import { KURED_REBOOTS } from "../lab/kured.ts";
import { hostCases, uninstallCase } from "./cases.ts";
import { factsOf } from "./facts.ts";

hostCases({
  isHost: async ({ node }) =>
    expect(await factsOf(node)).toMatchObject({ release: "trixie", systemd: 257, bus: "dbus-broker" }),
  bypass: (node) => node.trySh(KURED_REBOOTS.signal),
});

uninstallCase();
