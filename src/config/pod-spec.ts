/**
 * A pod's configuration file is its annotation, which whoever may write the pod's status can change. So the keys that
 * run commands or tell outsiders are refused there, and come from a variable in the pod's spec, which nobody can change.
 */
import { isFields } from "../base/untrusted.ts";
import { parseDocuments, readDocument, type SourceDocument } from "./documents.ts";
import { ConfigError, errorAt } from "./errors.ts";
import { readField, record } from "./fields.ts";
import { hooks } from "./hooks.ts";
import { notify } from "./notify.ts";
import type { Settings } from "./settings.ts";

const VARIABLE = "KSA_POD_CONFIG";

const shape = { hooks: hooks.optional(), notify: notify.optional() };
const schema = record(shape);

const SPEC_KEYS = Object.keys(shape);

/** The annotation has keys that it must not have. `rest` is what the pod's settings are without them. */
export class RefusedInAnnotation extends ConfigError {
  readonly rest: Settings;

  constructor(message: string, rest: Settings) {
    super(message);
    this.rest = rest;
  }
}

export function isInPod(): boolean {
  return Boolean(process.env["KSA_POD_UID"]);
}

/** Replaces the hooks and notify of `settings`, even if the spec has none. Throws a ConfigError. */
export function withPodSpec(settings: Settings): Settings {
  const [document, second] = parseDocuments(process.env[VARIABLE] ?? "", VARIABLE);
  if (second) throw errorAt(VARIABLE, second.lineOf([]), [], "this is a second document; put everything in one");
  const { hooks = [], notify = [] } = document ? readDocument(document, VARIABLE, (all) => readField(schema, all)) : {};
  return { ...settings, hooks, notify };
}

/** `read` never sees the spec's keys. Empty ones are let through, since config show prints them. */
export function readAnnotation(
  document: SourceDocument,
  file: string,
  read: (document: SourceDocument) => Settings,
): Settings {
  const entries = Object.entries(isFields(document.value) ? document.value : {});
  const value = Object.fromEntries(entries.filter(([key]) => !SPEC_KEYS.includes(key)));
  const settings = withPodSpec(read({ ...document, value }));
  const [key] = entries.find(([key, given]) => SPEC_KEYS.includes(key) && [given ?? []].flat().length > 0) ?? [];
  if (key === undefined) return settings;
  const problem =
    "not allowed in the pod's annotation, which others can change. " +
    `Use the chart's config.${key}, or the variable ${VARIABLE}. ` +
    "If you did not write it, find out who changed this pod, then delete the pod";
  throw new RefusedInAnnotation(errorAt(file, document.lineOf([key]), [key], problem).message, settings);
}
