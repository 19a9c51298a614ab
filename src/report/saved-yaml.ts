import { readYaml } from "../text/read-yaml.ts";

/** A saved report or summary as JSON, also if it was saved as YAML. What is neither is given back, for the JSON reader to refuse. */
export function asJson(text: string): string {
  if (!/^(formatVersion|isSummary):/m.test(text)) return text;
  try {
    const documents = readYaml(text, "refused");
    return documents.length === 1 ? JSON.stringify(documents[0]) : text;
  } catch {
    return text;
  }
}
