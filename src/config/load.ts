import { lstatSync } from "node:fs";
import { resolve } from "node:path";
import { parseDocuments, readDocument, type SourceDocument } from "./documents.ts";
import { ConfigError, type KeyError } from "./errors.ts";
import { readField } from "./fields.ts";
import { isInPod, readAnnotation } from "./pod-spec.ts";
import { fileSchema, nodeName } from "./schema.ts";
import { selectSettings } from "./select.ts";
import { type Settings, toSettings } from "./settings.ts";
import { decodeText, readConfigBytes } from "./text.ts";

export const DEFAULT_CONFIG_FILE = "/etc/kubelet-shutdown-agent/config.yaml";

/** From flags or the environment; they outrank the file. An empty one counts as not given. */
export interface Overrides {
  readonly config?: string | undefined;
  readonly kubeconfig?: string | undefined;
  readonly nodeName?: string | undefined;
}

export interface LoadedSettings {
  readonly settings: Settings;
  /** Undefined when there is no file and the defaults apply. */
  readonly file: string | undefined;
}

/** Throws a ConfigError that names the file, the line and the key, and says what to write. */
export function parseSettings(bytes: Buffer, file: string): Settings {
  return settingsIn(documentIn(bytes, file), file);
}

/** A file that is named must exist. The default one may be absent, but not unreadable or a dangling link. */
export function loadSettings(overrides: Overrides): LoadedSettings {
  const file = overrides.config || (isAbsent(DEFAULT_CONFIG_FILE) ? undefined : DEFAULT_CONFIG_FILE);
  const name = file ?? DEFAULT_CONFIG_FILE;
  const document = documentIn(file === undefined ? Buffer.alloc(0) : readConfigBytes(file), name);
  const read = (given: SourceDocument): Settings => withOverrides(settingsIn(given, name), overrides);
  return { settings: isInPod() ? readAnnotation(document, name, read) : read(document), file };
}

function documentIn(bytes: Buffer, file: string): SourceDocument {
  return selectSettings(parseDocuments(decodeText(bytes), file), file);
}

function settingsIn(document: SourceDocument, file: string): Settings {
  return readDocument(document, file, (value) => toSettings(readField(fileSchema, value)));
}

export function withOverrides(settings: Settings, overrides: Overrides): Settings {
  const host = {
    ...settings.host,
    ...(overrides.kubeconfig && { kubeconfig: resolve(overrides.kubeconfig) }),
    ...(overrides.nodeName && { nodeName: checkedNodeName(overrides.nodeName) }),
  };
  return { ...settings, host };
}

function isAbsent(file: string): boolean {
  try {
    return lstatSync(file, { throwIfNoEntry: false }) === undefined;
  } catch {
    return false;
  }
}

function checkedNodeName(name: string): string {
  try {
    return readField(nodeName, name);
  } catch (cause) {
    throw new ConfigError(`--node-name: ${(cause as KeyError).message}`, { cause });
  }
}
