/** Reads upsmon.conf of Network UPS Tools. Whatever comes out of it may be a password. */

export interface Directive {
  readonly line: number;
  readonly words: readonly string[];
  /** Some versions of NUT drop a line that has an unescaped # between quotes. */
  readonly hasQuotedHash: boolean;
}

/** NUT drops the rest of a longer word, and of a line with more words, and says nothing. */
export const LONGEST_WORD = 512;
const MOST_WORDS = 32;

const TOKEN = /\n|#.*|"((?:[^"\\]|\\[^])*)"?|=|((?:[^\s#="\\]|\\[^])(?:[^\s#=\\]|\\[^])*)/g;

/**
 * As NUT splits it: double quotes group only at the start of a word and may span lines, a backslash takes the next
 * character as it is or joins two lines, and `=` is a word of its own. It never throws.
 */
export function parseUpsmonConfig(text: string): Directive[] {
  const directives: { line: number; words: string[]; hasQuotedHash: boolean }[] = [];
  let line = 1;
  let open: (typeof directives)[number] | undefined;
  for (const [token, quoted, bare] of text.matchAll(TOKEN)) {
    if (token === "\n") {
      open = undefined;
    } else if (!token.startsWith("#") && token !== "\\\n") {
      if (!open) directives.push((open = { line, words: [], hasQuotedHash: false }));
      open.hasQuotedHash ||= quoted?.replace(/\\[^]/g, "").includes("#") === true;
      const word = (quoted ?? bare ?? token).replace(/\\([^])/g, "$1");
      if (open.words.length < MOST_WORDS) open.words.push(word.replace(/[^ -\x7f]/g, ""));
    }
    line += token.split("\n").length - 1;
  }
  return directives;
}
