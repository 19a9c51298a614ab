import { distance } from "fastest-levenshtein";

export const KUBELET_KEYS = [
  "shutdownGracePeriod",
  "shutdownGracePeriodCriticalPods",
  "shutdownGracePeriodByPodPriority",
] as const;

export const NOTIFY_KEYS = ["url", "urlFile", "format"] as const;

function simplify(key: string): string {
  return key
    .toLowerCase()
    .replace(/[^a-z0-9]/g, "")
    .replace(/^kubelet(?=shutdown)|(?<=.)seconds$/g, "");
}

/** The known key that `written` is a misspelling of, or Ansible's or the command line's spelling of. */
export function suggestKey(written: string, known: readonly string[]): string | undefined {
  if (written.length > 100) return undefined;
  const [best] = known
    .map((key) => ({ key, edits: distance(simplify(written), simplify(key)) }))
    .sort((a, b) => a.edits - b.edits);
  return best && best.edits <= Math.min(3, best.key.length / 4) ? best.key : undefined;
}
