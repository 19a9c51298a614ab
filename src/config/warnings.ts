/** What is amiss in a file that loads all the same. */
import { statSync } from "node:fs";
import { isFields } from "../base/untrusted.ts";
import type { SourceDocument } from "./documents.ts";
import { errorAt } from "./errors.ts";
import { KUBELET_KEYS } from "./keys.ts";
import { FILE_KEYS } from "./schema.ts";
import type { Settings } from "./settings.ts";

/** The agent's own keys in a KubeletConfiguration. */
export function unreadKeys(documents: readonly SourceDocument[], file: string): string[] {
  const problem =
    "this is ignored: of a KubeletConfiguration only the shutdown periods are read. " +
    "Put all of the agent's keys in a file that has no 'kind:' line";
  return documents.flatMap((document) => {
    const { value } = document;
    if (!isFields(value) || value["kind"] !== "KubeletConfiguration") return [];
    return FILE_KEYS.filter((key) => key in value && !KUBELET_KEYS.some((read) => read === key)).map(
      (key) => errorAt(file, document.lineOf([key]), [key], problem).message,
    );
  });
}

export function exposedAddress({ notify }: Settings, file: string): string[] {
  const stats = notify.some(({ url }) => url !== undefined) ? statSync(file, { throwIfNoEntry: false }) : undefined;
  if (!stats?.isFile() || (stats.mode & 0o004) === 0) return [];
  const fix = "Give the file mode 0600, or move the address to a urlFile with that mode";
  return [`${file}: every user may read this file, and an address in notify is a secret. ${fix}`];
}
