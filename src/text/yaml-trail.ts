import type { EventType, State, YAMLException } from "js-yaml";

const QUOTE = /["']/;

/**
 * Follows js-yaml, to tell where a fault begins. After a quote that is not closed, or a key without its colon, the
 * parser takes the next lines for the same scalar, and fails only where that ends.
 */
export class Trail {
  /** The start of the node that is being read, until one within it has been. */
  #openAt: number | undefined;
  #lastScalar = { start: 0, end: 0 };

  readonly listener = (event: EventType, { kind, position, input }: State): void => {
    if (event === "close" && kind === "scalar" && this.#openAt !== undefined) {
      // What touches the quote that ended a scalar is taken for a part of it.
      const { start, end } = this.#lastScalar;
      const touchesQuote = this.#openAt === end && QUOTE.test(input.charAt(end - 1));
      this.#lastScalar = { start: touchesQuote ? start : this.#openAt, end: position };
    }
    this.#openAt = event === "open" ? position : undefined;
  };

  /** Counted from 1. */
  lineOf({ reason, mark }: YAMLException, text: string): number {
    const openAt = this.#openAt === undefined ? undefined : contentFrom(text, this.#openAt);
    if (openAt !== undefined && QUOTE.test(text.charAt(openAt))) return lineAt(text, openAt);
    const { start, end } = this.#lastScalar;
    const faultLine = lineAt(text, mark.position);
    const isInScalar = reason.startsWith("can not read") || lineAt(text, end - 1) === faultLine;
    return isInScalar ? lineAt(text, contentFrom(text, start)) : faultLine;
  }
}

/** A node begins with the blanks and comments before it. */
function contentFrom(text: string, position: number): number {
  for (const found of text.slice(position).matchAll(/#.*|\S/g)) {
    if (!found[0].startsWith("#")) return position + found.index;
  }
  return text.length;
}

/** That of the last character up to `position` that is not blank. */
function lineAt(text: string, position: number): number {
  const before = text.slice(0, position + 1).trimEnd();
  let line = 1;
  for (let at = before.indexOf("\n"); at >= 0; at = before.indexOf("\n", at + 1)) line++;
  return line;
}
