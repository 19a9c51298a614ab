/** No error here quotes a value or an odd key: after a slip, any of them may be the address, which is a secret. */
import { isFields } from "../base/untrusted.ts";
import { TEMPLATE, TEMPLATE_PROBLEM } from "./documents.ts";
import { KeyError } from "./errors.ts";
import { list, parsed, readField, record } from "./fields.ts";

export const NOTICE_FORMATS = ["slack", "json"] as const;

/** Where notices go. The address is a secret, whether it stands here or in the file. */
export type NoticeTarget = { readonly format: (typeof NOTICE_FORMATS)[number] } & (
  { readonly url: string; readonly urlFile?: undefined } | { readonly url?: undefined; readonly urlFile: string }
);

/** What `config show` prints for an address. */
export const ADDRESS_PLACEHOLDER = "<hidden>";

/** The address without the blanks around it. Throws a SyntaxError that says what to write, and never quotes `text`. */
export function readAddress(text: string): string {
  const address = text.trim();
  if (address === ADDRESS_PLACEHOLDER) {
    throw new SyntaxError(
      "config show prints this placeholder to hide the address; write the real address in its place",
    );
  }
  if (address === "") throw new SyntaxError("the address is empty; write one that starts with https:// or http://");
  if (TEMPLATE.test(address)) throw new SyntaxError(TEMPLATE_PROBLEM);
  if (!/^https?:\/\//i.test(address)) throw new SyntaxError("write an address that starts with https:// or http://");
  if (/[\s\p{Cc}]/u.test(address)) {
    throw new SyntaxError("the address has a space or a line break in it; write one address, alone on one line");
  }
  if (!/^\w+:\/\/[^/\\]/.test(address) || !URL.canParse(address)) {
    throw new SyntaxError("the address has no valid host name or port; copy it again");
  }
  return address;
}

const ENTRY_FORM = "write each entry as '- url: https://...' or '- urlFile: /path/to/file'";

const fields = record({
  url: parsed((value) => {
    if (typeof value !== "string") throw new SyntaxError("write one address; a second one takes an entry of its own");
    return readAddress(value);
  }).optional(),
  urlFile: parsed((value) => {
    if (typeof value === "string" && /^\/(?!.*:\/\/)[^\p{Cc}]+$/u.test(value.trim())) return value.trim();
    throw new SyntaxError("write the absolute path of a file that holds the address; the address itself goes in url");
  }).optional(),
  format: parsed((value) => {
    const format = NOTICE_FORMATS.find((known) => known === value);
    if (!format) throw new SyntaxError(`write ${NOTICE_FORMATS.join(" or ")}`);
    return format;
  }).optional(),
});

const target = parsed((value): NoticeTarget => {
  if (!isFields(value)) throw new SyntaxError(ENTRY_FORM);
  const { url, urlFile, format = "slack" } = readField(fields, value);
  if (url === undefined && urlFile !== undefined) return { urlFile, format };
  if (url === undefined) throw new KeyError([], `this entry has no address; ${ENTRY_FORM}`);
  if (urlFile !== undefined) throw new KeyError([], "this entry has both url and urlFile; keep one");
  return { url, format };
});

const targets = list(target);

export const notify = parsed((value) => {
  if (!Array.isArray(value)) throw new SyntaxError(`is not a list; ${ENTRY_FORM}`);
  return readField(targets, value);
});
