/** Text to plain data. No error quotes the text: the parsers' own messages do, and pod specs hold secrets. */
import { parseDocument } from "yaml";
import { errorAt } from "../config/errors.ts";

/** The YAML parser needs some hundred bytes of memory for each that it reads, so a longer list is read item by item. */
const LONGEST_WHOLE_YAML = 1024 * 1024;
const KUBECTL_ITEMS = /^items:\n(?=- )/m;

/** The documents that are not empty: YAML ones, or JSON values one after another as jq prints them. */
export function parseObjects(text: string, source: string): unknown[] {
  if (text.includes("\0")) throw errorAt(source, undefined, [], "this is not a text file; if it is packed, unpack it");
  return (jsonValues(text, source) ?? yamlDocuments(text, source)).filter((value) => value !== null);
}

function jsonValues(text: string, source: string): unknown[] | undefined {
  if (!/^\s*(\[\s*)?\{\s*"/.test(text.slice(0, 1000))) return undefined;
  try {
    return text.split(/(?<=\})\s*\n(?=\{)/).map((part): unknown => JSON.parse(part));
  } catch {
    // JSON is YAML too, and that parser takes comments and can name the line.
    if (text.length <= LONGEST_WHOLE_YAML) return undefined;
    throw errorAt(source, undefined, [], "this JSON is damaged or cut off; save kubectl's output again");
  }
}

function yamlDocuments(text: string, source: string): unknown[] {
  const parse = (start: number, part: string): unknown => {
    const document = parseDocument(part, { prettyErrors: false, uniqueKeys: false, merge: true, logLevel: "silent" });
    const fail = (offset: number, problem: string): Error =>
      errorAt(source, text.slice(0, start + offset).split("\n").length, [], problem);
    const [error] = document.errors;
    if (error) throw fail(error.pos[0], "this is not valid JSON or YAML; fix it, or save kubectl's output again");
    try {
      return document.toJS();
    } catch {
      throw fail(0, "an alias from here on has no anchor, or is used too often; write its value out");
    }
  };

  return partsOf(text, /^(?=---(?:\s|$))/m, 0).map(({ start, part }) => {
    const head = part.length > LONGEST_WHOLE_YAML ? KUBECTL_ITEMS.exec(part) : null;
    if (!head) return parse(start, part);
    const itemsStart = head.index + head[0].length;
    const [items = "", ...rest] = part.slice(itemsStart).split(/(?<=\n)(?=[A-Za-z])/);
    return {
      ...(parse(start, part.slice(0, head.index)) as object),
      items: partsOf(items, /(?<=\n)(?=- )/, start + itemsStart).flatMap((item) => parse(item.start, item.part)),
      ...(parse(start + itemsStart + items.length, rest.join("")) as object),
    };
  });
}

/** Cuts `text`, which begins at `offset`, at a pattern that matches no characters. */
function partsOf(text: string, boundary: RegExp, offset: number): { start: number; part: string }[] {
  let end = offset;
  return text.split(boundary).map((part) => ({ start: (end += part.length) - part.length, part }));
}
