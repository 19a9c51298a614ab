import { expect } from "vitest";
import { hostCases } from "./cases.ts";
import { factsOf } from "./facts.ts";

hostCases({
  isHost: async ({ node }) =>
    expect(await factsOf(node)).toMatchObject({ release: "trixie", systemd: 257, bus: "dbus-broker" }),
});
