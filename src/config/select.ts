import { isFields } from "../base/untrusted.ts";
import { type SourceDocument, TEMPLATE, TEMPLATE_PROBLEM } from "./documents.ts";
import { errorAt, formatPath, type KeyPath } from "./errors.ts";
import { KUBELET_KEYS, suggestKey } from "./keys.ts";

/** Keys that hold the agent back. Ignoring one among a kubelet's settings would have it do more than was asked. */
const RESTRAINTS = ["observeOnly", "keepTerminatedPods"];

const NO_SETTINGS: SourceDocument = { value: {}, lineOf: () => 1 };

/**
 * Picks the one document that holds the settings: the agent's own, or a KubeletConfiguration cut down to its three
 * shutdown keys. Settings that would go unread are an error, so that a file never falls back to the defaults unnoticed.
 */
export function selectSettings(documents: readonly SourceDocument[], file: string): SourceDocument {
  for (const document of documents) {
    const { value } = document;
    if (!isFields(value)) {
      const isTemplate = typeof value === "string" && TEMPLATE.test(value);
      const problem =
        "write each setting as 'key: value', with a space after the colon, as in shutdownGracePeriod: 60s";
      throw errorAt(file, document.lineOf([]), [], isTemplate ? TEMPLATE_PROBLEM : problem);
    }
    const restraint = RESTRAINTS.find((key) => key in value && value["kind"] !== undefined);
    if (restraint) {
      const problem =
        "this would be ignored beside a 'kind:' line; put all of the agent's keys in a file that has none";
      throw errorAt(file, document.lineOf([restraint]), [restraint], problem);
    }
    const nested = findNestedKey(value, []);
    if (nested) {
      const problem = `found under ${formatPath(nested.slice(0, -1))}, where it is not read; move it to the top level`;
      throw errorAt(file, document.lineOf(nested), nested, problem);
    }
  }

  const [chosen, second] = documents.filter(holdsSettings);
  if (second) {
    throw errorAt(
      file,
      second.lineOf([]),
      [],
      "a second document, after '---', holds settings too; put them all in one",
    );
  }
  if (chosen) return kindOf(chosen) === "KubeletConfiguration" ? shutdownKeysOf(chosen) : chosen;
  if (!documents[0]) return NO_SETTINGS;
  const problem =
    "of files with a 'kind:' line the agent reads only a KubeletConfiguration, and there is none here; " +
    "check the path, or write the agent's keys in a file without that line";
  throw errorAt(file, documents[0].lineOf(["kind"]), ["kind"], problem);
}

function kindOf({ value }: SourceDocument): unknown {
  return isFields(value) ? value["kind"] : undefined;
}

function holdsSettings(document: SourceDocument): boolean {
  const kind = kindOf(document);
  const keys = Object.keys(document.value as object);
  return kind === undefined || kind === "KubeletConfiguration" || keys.some((key) => suggestKey(key, KUBELET_KEYS));
}

/** Misspellings of the three keys are kept, for the schema to refuse. */
function shutdownKeysOf(document: SourceDocument): SourceDocument {
  const entries = Object.entries(document.value as object).filter(([key]) => suggestKey(key, KUBELET_KEYS));
  return { ...document, value: Object.fromEntries(entries) };
}

function findNestedKey(value: unknown, path: KeyPath): KeyPath | undefined {
  if (path.length === 1 && suggestKey(String(path[0]), KUBELET_KEYS)) return undefined;
  // A hook's command may well mention a key.
  if (path[0] === "hooks" && path[2] === "command") return undefined;
  // A ConfigMap carries the kubelet's file as one string.
  if (typeof value === "string") {
    const key = KUBELET_KEYS.find((name) => value.includes(`${name}:`));
    return key && [...path, key];
  }
  if (typeof value !== "object" || value === null) return undefined;
  for (const [key, child] of Object.entries(value)) {
    const childPath = [...path, Array.isArray(value) ? Number(key) : key];
    if (path.length > 0 && KUBELET_KEYS.some((name) => name === key)) return childPath;
    const found = findNestedKey(child, childPath);
    if (found) return found;
  }
  return undefined;
}
