import { setMaxListeners } from "node:events";

/**
 * An abort signal for many listeners, which also fires with its parents'. Abort it when done, so that it lets go of
 * them. AbortSignal.any is no substitute: on Node 20 it leaks from a long-lived parent.
 */
export function childAbort(...parents: readonly AbortSignal[]): AbortController {
  const scope = new AbortController();
  const abort = (): void => scope.abort();
  setMaxListeners(0, scope.signal);
  for (const parent of parents) parent.addEventListener("abort", abort);
  scope.signal.addEventListener("abort", () => parents.forEach((parent) => parent.removeEventListener("abort", abort)));
  if (parents.some((parent) => parent.aborted)) abort();
  return scope;
}
