import dbus from "dbus-next";
import { expect, test } from "vitest";
import { hostPower } from "../../../src/host/power.ts";

/** Each of logind's methods fails with the error of that name, if there is one. */
function podsPower(errors) {
  const calls = [];
  const call = async (_, member, __, body) => {
    if (member === "ListInhibitors") return [[["shutdown", "APT", "", "block", 0, 7]]];
    calls.push([member, ...body]);
    if (!errors[member]) return [];
    const [name, text] = errors[member];
    throw new Error(`${member} failed`, { cause: new dbus.DBusError(`org.freedesktop.${name}`, text) });
  };
  return { calls, power: hostPower({ call }, true) };
}

const DENIED = ["DBus.Error.AccessDenied", "Access denied"];

test.each([[DENIED], [["login1.BlockedByInhibitorLock", "Operation denied"]]])(
  "after %j a pod asks logind to overrule the lock",
  async (error) => {
    const { calls, power } = podsPower({ PowerOff: error });
    await power.askLogind("poweroff");
    expect(calls).toEqual([
      ["PowerOff", false],
      ["PowerOffWithFlags", 16],
    ]);
  },
);

test("a refusal names the lock's holder, and another failure does not", async () => {
  await expect(podsPower({ Reboot: DENIED, RebootWithFlags: DENIED }).power.askLogind("reboot")).rejects.toThrow(
    'blocked by "APT" (process 7)',
  );
  const busy = podsPower({ Reboot: ["login1.OperationInProgress", "in progress"] });
  await expect(busy.power.askLogind("reboot")).rejects.toThrow(/^Reboot failed$/);
});
