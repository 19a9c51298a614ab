import { isUtf8 } from "node:buffer";
import { closeSync, openSync, readSync } from "node:fs";
import { ConfigError } from "./errors.ts";

export const MAX_FILE_BYTES = 1024 * 1024;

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
  return decode(bytes)
    .replace(/\r{0,2}\n|\r/g, "\n")
    .replace(/[\ufeff\u200b]/g, "")
    .replace(/[\u00a0\u2007\u202f\u3000]/g, " ")
    .replace(/^[ \t]+/gm, (indent) => indent.replaceAll("\t", " ".repeat(8)));
}

/** Tells the encodings apart as YAML does: by a byte order mark, or else by the zero bytes of the first character. */
function decode(bytes: Buffer): string {
  const head = bytes.subarray(0, 4).toString("hex");
  if (/^(0000feff|000000..)/.test(head)) return decodeUtf32(bytes, (offset) => bytes.readUInt32BE(offset));
  if (/^(fffe0000|..000000)/.test(head)) return decodeUtf32(bytes, (offset) => bytes.readUInt32LE(offset));
  const pairs = bytes.subarray(0, bytes.length - (bytes.length % 2));
  if (/^(feff|00)/.test(head)) return Buffer.from(pairs).swap16().toString("utf16le");
  if (/^(fffe|..00)/.test(head)) return pairs.toString("utf16le");
  return isUtf8(bytes) ? bytes.toString("utf8") : bytes.toString("latin1").replace(/^\xef\xbb\xbf/, "");
}

function decodeUtf32(bytes: Buffer, codePointAt: (offset: number) => number): string {
  return Array.from({ length: Math.floor(bytes.length / 4) }, (_, index) => {
    const codePoint = codePointAt(index * 4);
    return codePoint <= 0x10ffff ? String.fromCodePoint(codePoint) : "\ufffd";
  }).join("");
}
