import {
  type Document,
  type ErrorCode,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  parseAllDocuments,
} from "yaml";
import { isFields } from "../base/untrusted.ts";
import { type ConfigError, errorAt, KeyError, type KeyPath } from "./errors.ts";
import { MAX_FILE_BYTES } from "./text.ts";

/** One YAML document as plain data, with the way back from a key to its line. */
export interface SourceDocument {
  readonly value: unknown;
  lineOf(path: KeyPath): number;
}

export const TEMPLATE = /\{\{|\{%|\$\{|\$\(|<%|^\$[A-Za-z_]/;
export const TEMPLATE_PROBLEM = "this looks like an unrendered template; render the file, or write the value itself";
/** What stands for {{ name }} without quotes, which YAML reads as a map whose key is a map. */
export const UNQUOTED_TEMPLATE = "{{ }}";

const MAX_DEPTH = 64;
const MAX_ALIASED_NODES = 2000;
const MAX_TOKENS = 50_000;

/** The parser's own messages can quote the file, and a kubeadm file holds tokens. */
const SYNTAX_ADVICE: Partial<Record<ErrorCode, string>> = {
  BAD_INDENT: "check the indentation (spaces, not tabs), and that every [ or { above is closed",
  BLOCK_AS_IMPLICIT_KEY: "check the indentation (spaces, not tabs), and quote a value that contains ': '",
  MISSING_CHAR: "a closing quote or bracket, a comma, or the ': ' after a key is missing",
  MULTILINE_IMPLICIT_KEY: "write each setting as 'key: value', with a space after the colon",
  BAD_DQ_ESCAPE: "double the backslash, or use single quotes",
  RESOURCE_EXHAUSTION: "it is nested too deeply, so check that the path is right",
};

/** The file's documents that are not empty. JSON is YAML too. */
export function parseDocuments(text: string, file: string): SourceDocument[] {
  const lines = new LineCounter();
  const lineAt = (offset: number): number => lines.linePos(offset).line;
  const fail = (offset: number, path: KeyPath, problem: string): ConfigError =>
    errorAt(file, lineAt(offset), path, problem);
  if (text.includes("\0")) throw errorAt(file, undefined, [], "this is not a text file; check that the path is right");
  if (hasTooManyTokens(text))
    throw errorAt(file, undefined, [], "it has far more entries than a configuration; check that the path is right");

  const documents = parseAllDocuments(text, { lineCounter: lines, prettyErrors: false, uniqueKeys: false });
  const toData = dataReader(fail);
  return documents
    .map((document): SourceDocument => {
      const [error] = document.errors;
      if (error) throw syntaxError(text, file, lineAt(error.pos[0]), error.code);
      return { value: toData(document), lineOf: (path) => lineAt(offsetOf(document, path)) };
    })
    .filter(({ value }) => value !== null);
}

/** Adds the file and the line to a KeyError that `read` throws. */
export function readDocument<T>(document: SourceDocument, file: string, read: (value: unknown) => T): T {
  try {
    return read(document.value);
  } catch (error) {
    throw error instanceof KeyError ? errorAt(file, document.lineOf(error.path), error.path, error.message) : error;
  }
}

/** Counting is quick, whereas parsing a megabyte of punctuation takes many seconds. */
function hasTooManyTokens(text: string): boolean {
  let count = 0;
  for (const token of new Lexer().lex(text)) if (!/^[\s#]/.test(token) && ++count > MAX_TOKENS) return true;
  return false;
}

function syntaxError(text: string, file: string, line: number, code: ErrorCode): ConfigError {
  const content = text.split("\n")[line - 1] ?? "";
  if (content.startsWith("```")) return errorAt(file, line, [], "this is a Markdown fence; remove the ``` lines");
  const key = /^[\s-]{0,200}"?([A-Za-z_]{1,60})"? *:\s/.exec(content)?.[1];
  const advice = SYNTAX_ADVICE[code] ?? "check the quotes, brackets and indentation here";
  return errorAt(file, line, key ? [key] : [], TEMPLATE.test(content) ? TEMPLATE_PROBLEM : `not valid YAML; ${advice}`);
}

/**
 * Turns documents into data. Aliases and merge keys are followed, but what they add is counted across the file,
 * so that an expansion or a cycle is refused after a few thousand steps.
 */
function dataReader(fail: (offset: number, path: KeyPath, problem: string) => Error): (document: Document) => unknown {
  const anchors = new Map<string, unknown>();
  let aliasedNodes = 0;
  let characters = 0;

  function read(node: unknown, path: KeyPath, aliasOffset?: number): unknown {
    if (!isNode(node)) return null;
    const offset = aliasOffset ?? node.range?.[0] ?? 0;
    if (isScalar(node)) characters += node.source?.length ?? 0;
    if (aliasOffset === undefined) {
      if (path.length > MAX_DEPTH)
        throw fail(offset, [], "it is nested too deeply to be a configuration; check that the path is right");
      if (node.anchor) anchors.set(node.anchor, node);
    } else if (++aliasedNodes > MAX_ALIASED_NODES || characters > MAX_FILE_BYTES || path.length > MAX_DEPTH) {
      throw fail(
        offset,
        path.slice(0, 1),
        "the file expands too far through aliases (*name); write the values in their place",
      );
    }

    if (isAlias(node)) {
      if (!anchors.has(node.source))
        throw fail(
          offset,
          path,
          "YAML reads a value that starts with * as a reference, and nothing has that name; put the value in quotes",
        );
      return read(anchors.get(node.source), path, offset);
    }
    if (isScalar(node)) {
      // A label such as 1.10 or 007 must not come out as another number.
      const isRewritten = node.value !== null && node.source !== undefined && `${node.value as string}` !== node.source;
      return isRewritten ? node.source : node.value;
    }
    if (isSeq(node)) return node.items.map((item, index) => read(item, [...path, index], aliasOffset));
    if (node.items.some(({ key }) => isCollection(key))) return UNQUOTED_TEMPLATE;

    const own = new Map<string, unknown>();
    let merged: Record<string, unknown> = {};
    for (const { key, value } of node.items) {
      const name = String(read(key, path, aliasOffset));
      const keyOffset = (isNode(key) ? key.range?.[0] : undefined) ?? offset;
      if (own.has(name)) throw fail(keyOffset, [...path, name], "this key is set twice; keep one");
      const data = read(value, [...path, name], aliasOffset);
      const sources = [data].flat();
      if (name !== "<<" || !sources.every(isFields)) own.set(name, data);
      else merged = sources.reduce((earlier, source) => ({ ...source, ...earlier }), merged);
    }
    return { ...merged, ...Object.fromEntries(own) };
  }

  return (document) => {
    anchors.clear();
    return read(document.contents, []);
  };
}

/** Where the key at `path` is written, or else the nearest thing around it. */
function offsetOf(document: Document, path: KeyPath): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const part of path) {
    let item: unknown;
    if (isMap(node)) item = node.items.find(({ key }) => isScalar(key) && String(key.value) === String(part));
    if (isSeq(node)) item = node.items[Number(part)];
    const marker = isPair(item) ? item.key : item;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = isPair(item) ? item.value : item;
  }
  return offset;
}
