import { expect, test } from "vitest";
import { LogindView } from "../../../src/host/logind.ts";

const lockOf = (pid, uid = 0) => ["shutdown", "kubelet-shutdown-agent", "why", "delay", uid, pid];

test.each([
  ["the unit's process", [lockOf(7)], undefined, "active", [7, 2]],
  ["the one that is known, without a question to systemd", [lockOf(7)], 7, "active", [7, 0]],
  ["nobody, once the known one has gone", [], 7, "active", [undefined, 0]],
  ["not a user who has taken over the known id", [lockOf(5, 1000)], 5, "active", [undefined, 2]],
  ["not a unit that is stopping", [lockOf(7)], undefined, "deactivating", [undefined, 1]],
])("the lock's holder is %s", async (_, locks, known, ActiveState, expected) => {
  let questions = 0;
  const bus = {
    call: async () => [locks],
    property: async (_, name) => (questions++, { ActiveState, MainPID: 7 })[name],
  };
  expect([await new LogindView(bus).lockHolder(known), questions]).toEqual(expected);
});
