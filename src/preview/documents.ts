/** Text to plain data. No error quotes the text: the parsers' own messages do, and pod specs hold secrets. */
import { errorAt } from "../config/errors.ts";
import { readYaml, YamlFault } from "../text/read-yaml.ts";

const PROBLEMS: Readonly<Record<YamlFault["kind"], string>> = {
  syntax: "this is not valid JSON or YAML; fix it, or save kubectl's output again",
  alias: "this alias has no anchor before it; write its value out",
  expansion: "its aliases stand for too much text, or for themselves; write their values out",
};

/** The documents that are not empty: YAML ones, or JSON values one after another as jq prints them. */
export function parseObjects(text: string, source: string): unknown[] {
  if (text.includes("\0")) throw errorAt(source, undefined, [], "this is not a text file; if it is packed, unpack it");
  const isJson = /^\s*(\[\s*)?\{\s*"/.test(text.slice(0, 1000));
  const parts = isJson ? text.split(/(?=\{)(?<=\}\s*\n)/) : [text];
  const documents = parts.flatMap((part, at) => {
    try {
      return isJson ? readJson(part) : readYaml(part, "last counts");
    } catch (fault) {
      if (!(fault instanceof YamlFault)) throw fault;
      const linesBefore = parts.slice(0, at).join("").split("\n").length - 1;
      throw errorAt(source, fault.line && linesBefore + fault.line, [], PROBLEMS[fault.kind]);
    }
  });
  return documents.filter((value) => value !== null);
}

function readJson(text: string): unknown[] {
  try {
    return [JSON.parse(text)];
  } catch {
    // JSON is YAML too, and that parser takes comments and can name the line.
    return readYaml(text, "last counts");
  }
}
