import { isUtf8 } from "node:buffer";
import { closeSync, openSync, readSync } from "node:fs";
import { ConfigError } from "./errors.ts";

export const MAX_FILE_BYTES = 1024 * 1024;

const INVISIBLE = /[\ufeff\u200b]/g;
const ODD_SPACE = /[\u00a0\u2007\u202f\u3000]/g;
const TABBED_INDENT = /^ *\t[ \t]*/gm;
/** Until a replacement is done, V8 keeps a hundred bytes for each match, so a long text is mended in parts. */
const SOME_LINES = /[^]{1,32768}[^\n]*\n?/g;

const READ_ADVICE: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file; correct the path, or leave out --config to use the defaults",
  EISDIR: "this is a folder; name the file in it",
  EACCES: "this user may not read it; use sudo, or name another file with --config (/dev/null gives the defaults)",
};

/** Reads one byte past the limit at most, so that a huge file or an endless device is refused at once. */
export function readConfigBytes(file: string): Buffer {
  const buffer = Buffer.alloc(MAX_FILE_BYTES + 1);
  let length = 0;
  try {
    // A program that starts this one may hand it a socket as standard input, which cannot be opened by name.
    const descriptor = file === "/dev/stdin" ? 0 : openSync(file, "r");
    try {
      for (let count = -1; count !== 0 && length < buffer.length; length += count) {
        count = readSync(descriptor, buffer, length, buffer.length - length, null);
      }
    } finally {
      if (descriptor !== 0) closeSync(descriptor);
    }
  } catch (cause) {
    const { code = "", message } = cause as NodeJS.ErrnoException;
    throw new ConfigError(`${file}: ${READ_ADVICE[code] ?? `it cannot be read (${message})`}`, { cause });
  }
  if (length > MAX_FILE_BYTES) {
    throw new ConfigError(`${file}: it is larger than 1 MiB, which no configuration is; check that the path is right`);
  }
  return buffer.subarray(0, length);
}

/** Undoes what editors and copying do to a file. Every line keeps its number. */
export function decodeText(bytes: Buffer): string {
  return mendLines(decode(bytes));
}

/**
 * As `decodeText`, for megabytes of JSON or YAML. The text is not copied for what their parsers take as it is: CRLF,
 * and tabs in JSON.
 */
export function decodeLongText(bytes: Buffer): string {
  const text = decode(bytes);
  const flaws = [/\r(?!\n)/, INVISIBLE, ODD_SPACE, ...(/^\s*[[{]/.test(text) ? [] : [TABBED_INDENT])];
  const isSound = flaws.every((flaw) => text.search(flaw) < 0);
  return isSound ? text : (text.match(SOME_LINES) ?? []).map(mendLines).join("");
}

function mendLines(text: string): string {
  return text
    .replace(/\r\r?\n|\r/g, "\n")
    .replace(INVISIBLE, "")
    .replace(ODD_SPACE, " ")
    .replace(TABBED_INDENT, (indent) => indent.replaceAll("\t", " ".repeat(8)));
}

/** Tells the encodings apart as YAML does: by a byte order mark, or else by the zero bytes of the first character. */
function decode(bytes: Buffer): string {
  const head = bytes.subarray(0, 4).toString("hex");
  if (/^(0000feff|000000..)/.test(head)) return decodeUtf32(bytes, (offset) => bytes.readUInt32BE(offset));
  if (/^(fffe0000|..000000)/.test(head)) return decodeUtf32(bytes, (offset) => bytes.readUInt32LE(offset));
  const pairs = bytes.subarray(/^(feff|fffe)/.test(head) ? 2 : 0, bytes.length - (bytes.length % 2));
  if (/^(feff|00)/.test(head)) return Buffer.from(pairs).swap16().toString("utf16le");
  if (/^(fffe|..00)/.test(head)) return pairs.toString("utf16le");
  return bytes.toString(isUtf8(bytes) ? "utf8" : "latin1", head.startsWith("efbbbf") ? 3 : 0);
}

function decodeUtf32(bytes: Buffer, codePointAt: (offset: number) => number): string {
  return Array.from({ length: Math.floor(bytes.length / 4) }, (_, index) => {
    const codePoint = codePointAt(index * 4);
    return codePoint <= 0x10ffff ? String.fromCodePoint(codePoint) : "\ufffd";
  }).join("");
}
