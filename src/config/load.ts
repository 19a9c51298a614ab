import { lstatSync } from "node:fs";
import { resolve } from "node:path";
import { parseDocuments, readDocument, type SourceDocument } from "./documents.ts";
import { ConfigError, type KeyError } from "./errors.ts";
import { readField } from "./fields.ts";
import { explainForeign } from "./foreign.ts";
import { isInPod, readAnnotation } from "./pod-spec.ts";
import { fileSchema, nodeName } from "./schema.ts";
import { selectSettings } from "./select.ts";
import { type Settings, toSettings } from "./settings.ts";
import { decodeText, readConfigBytes } from "./text.ts";
import { exposedAddress, unreadKeys } from "./warnings.ts";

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
  readonly warnings: readonly string[];
}

/** Throws a ConfigError that names the file, the line and the key, and says what to write. */
export function parseSettings(bytes: Buffer, file: string): Settings {
  return readChosen(parseDocuments(decodeText(bytes), file), file, (document) => settingsIn(document, file));
}

/** A file that is named must exist. The default one may be absent, but not unreadable or a dangling link. */
export function loadSettings(overrides: Overrides): LoadedSettings {
  const file = overrides.config || (isAbsent(DEFAULT_CONFIG_FILE) ? undefined : DEFAULT_CONFIG_FILE);
  const name = file ?? DEFAULT_CONFIG_FILE;
  const documents = file === undefined ? [] : parseDocuments(decodeText(readConfigBytes(file)), file);
  const read = (document: SourceDocument): Settings => withOverrides(settingsIn(document, name), overrides);
  const settings = readChosen(documents, name, isInPod() ? (document) => readAnnotation(document, name, read) : read);
  const warnings = [...unreadKeys(documents, name), ...(isInPod() ? [] : exposedAddress(settings, name))];
  return { settings, file, warnings };
}

function readChosen(
  documents: readonly SourceDocument[],
  file: string,
  read: (document: SourceDocument) => Settings,
): Settings {
  try {
    return read(selectSettings(documents, file));
  } catch (error) {
    throw (error instanceof ConfigError ? explainForeign(documents, file) : undefined) ?? error;
  }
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
