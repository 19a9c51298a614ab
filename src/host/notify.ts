import pLimit from "p-limit";
import notify from "systemd-notify";
import { warnOf } from "../shutdown/errors.ts";
import type { Log } from "../shutdown/ports.ts";

/** Returns a function that sets the unit's status line and reports it ready. It does nothing outside a systemd unit. */
export function statusNotifier(log: Log): (status: string) => void {
  const inOrder = pLimit(1);
  return (status) => {
    if (!process.env["NOTIFY_SOCKET"]) return;
    // A line break would begin a new field of the protocol.
    inOrder(() => notify({ ready: true, status: status.replace(/\s+/g, " ") })).catch(
      warnOf(log, "systemd was not told the status"),
    );
  };
}
