import { parse } from "yaml";

/** The parser needs some hundred bytes of memory for each that it reads. */
const MAX_YAML_MIB = 4;

/** A saved report or summary as JSON, also if it was saved as YAML. What is neither is given back, for the JSON reader to refuse. */
export function asJson(text: string, name: string): string {
  if (!/^(formatVersion|isSummary):/m.test(text)) return text;
  if (text.length > MAX_YAML_MIB * 2 ** 20) throw new Error(`${name} is too large to read as YAML`);
  try {
    return JSON.stringify(parse(text, { logLevel: "error" }));
  } catch {
    return text;
  }
}
