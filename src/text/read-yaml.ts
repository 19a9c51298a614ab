/**
 * YAML of any length to plain data. js-yaml builds the values as it reads. The `yaml` package first builds two trees of
 * the text, which the configuration needs for its messages, and which take some sixty times the text's size.
 */
import * as jsYaml from "js-yaml";
import { Trail } from "./yaml-trail.ts";

/** The parser's own errors quote the text, which may hold secrets, so they are not kept as the cause. */
export class YamlFault extends Error {
  readonly kind: "syntax" | "alias" | "expansion";
  /** Counted from 1. */
  readonly line: number | undefined;

  constructor(kind: YamlFault["kind"], line?: number) {
    super(`YAML ${kind} fault`);
    this.kind = kind;
    this.line = line;
  }
}

const MAX_DEPTH = 500;
const MAX_MERGED_KEYS = 2_000_000;
const MAX_ALIASED_CHARACTERS = 32 * 2 ** 20;
/** What the parser would refuse outside quotes. A file in a Windows code page has some. */
const CONTROL_CHARACTER = /[^\t\n\r -~\x85\xa0-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;

/** Its type declarations lack these. */
const { types } = jsYaml as unknown as { types: { merge: jsYaml.Type } };

/** The core schema leaves a timestamp as text, as JSON has it. A tag that it does not know is passed over. */
const SCHEMA = jsYaml.CORE_SCHEMA.extend({
  implicit: [types.merge],
  explicit: (["scalar", "sequence", "mapping"] as const).map((kind) => new jsYaml.Type("", { kind, multi: true })),
});

/** A value for each document. Those of an anchor are shared with its aliases. Throws a YamlFault. */
export function readYaml(text: string, repeatedKeys: "last counts" | "refused"): unknown[] {
  const trail = new Trail();
  const options = {
    listener: trail.listener,
    schema: SCHEMA,
    json: repeatedKeys === "last counts",
    maxDepth: MAX_DEPTH,
    maxTotalMergeKeys: MAX_MERGED_KEYS,
  };
  const clean = text.replace(CONTROL_CHARACTER, "\ufffd");
  let documents: unknown[];
  try {
    documents = jsYaml.loadAll(clean, null, options);
  } catch (error) {
    if (!(error instanceof jsYaml.YAMLException)) throw new YamlFault("syntax");
    if (error.reason.startsWith("merge keys exceeded")) throw new YamlFault("expansion");
    if (error.reason.startsWith("unidentified alias")) throw new YamlFault("alias", error.mark.line + 1);
    throw new YamlFault("syntax", trail.lineOf(error, clean));
  }
  if (text.includes("*")) checkExpansion(documents, text.length + MAX_ALIASED_CHARACTERS);
  return documents;
}

/** Aliases of aliases cost the parser nothing, but whoever walks the values would never be done. */
function checkExpansion(documents: unknown, mostCharacters: number): void {
  let left = mostCharacters;
  const walk = (value: unknown, depth: number): void => {
    left -= typeof value === "string" ? Math.max(1, value.length) : 1;
    if (left < 0 || depth > MAX_DEPTH) throw new YamlFault("expansion");
    if (typeof value !== "object" || value === null) return;
    for (const part of Array.isArray(value) ? value : Object.entries(value).flat()) walk(part, depth + 1);
  };
  walk(documents, 0);
}
