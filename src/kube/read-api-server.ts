/** How long a kube-apiserver has work to do after its stop signal. */
import { basename } from "node:path";
import { parseDurationMs } from "../base/duration.ts";
import { flagValue } from "../base/flag-value.ts";
import { type Fields, fieldsOf, listOf, objectsOf, textOf } from "../base/untrusted.ts";

/** For the requests under way and the audit log. With --shutdown-send-retry-after it allows its own connections 2 s. */
const DRAIN_MS = 3000;

/**
 * By default it stops listening after its delay, and then waits a minute for watches that no client closes. Undefined
 * for any other pod, for an API server that ends its watches itself, and in doubt.
 */
export function apiServerIdleAfterMs(spec: Fields): number | undefined {
  const [container, ...others] = objectsOf(spec["containers"]);
  const hasSidecar = objectsOf(spec["initContainers"]).some(({ restartPolicy }) => restartPolicy === "Always");
  if (!container || others.length > 0 || hasSidecar || fieldsOf(container, "lifecycle")["preStop"]) return undefined;
  const argv = [...listOf(container["command"]), ...listOf(container["args"])].flatMap((word) => textOf(word) ?? []);
  if (basename(argv[0] ?? "") !== "kube-apiserver") return undefined;

  const duration = (flag: string): number | undefined => parseDurationMs(flagValue(argv, flag) ?? "0");
  // A switch without "=" is on, whatever follows it.
  const retryAfter = flagValue(
    argv.flatMap((word) => (word.includes("=") ? word : [word, "true"])),
    "shutdown-send-retry-after",
  );
  if (!/^(0|f|false)$/i.test(retryAfter ?? "false") || duration("shutdown-watch-termination-grace-period") !== 0)
    return undefined;
  const delayMs = duration("shutdown-delay-duration");
  return delayMs === undefined ? undefined : Math.max(0, delayMs) + DRAIN_MS;
}
