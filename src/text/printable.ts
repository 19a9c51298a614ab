/** Control characters, line separators and the marks that reverse the direction of text. */
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/gu;

/** Text from a pod or a user, on one line, and unable to move a terminal's cursor or to change its colour. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) =>
    /[\t\n\r]/.test(character) ? " " : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
