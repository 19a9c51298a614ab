/** The present boot. A soft reboot begins a new one, though it keeps the id and the monotonic clock. */
import type { ShutdownRecord } from "./formats.ts";
import type { Ports } from "./ports.ts";

export function isOfThisBoot(
  site: Ports["site"],
  run: Pick<ShutdownRecord, "bootId" | "startMs"> | undefined,
): boolean {
  return run?.bootId === site.bootId && run.startMs >= site.bootedAtMs;
}

/** By the wall clock as it is now, which may have been set since. */
export function bootTime({ clock, site }: Pick<Ports, "clock" | "site">): Date {
  return new Date(clock.wallTime().getTime() - (clock.nowMs() - site.bootedAtMs));
}
