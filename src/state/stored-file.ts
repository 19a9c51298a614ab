import { readFile } from "node:fs/promises";
import type * as z from "zod";
import { FORMAT_VERSION } from "../model/formats.ts";

/** `name` is for the error, which says what is wrong with the text. */
export function parseStored<T>(text: string, name: string, schema: z.ZodType<T>): T {
  let content: { formatVersion?: unknown } | null;
  try {
    content = JSON.parse(text) as typeof content;
  } catch (cause) {
    throw new Error(`${name} is damaged or unreadable`, { cause });
  }
  if (content?.formatVersion === undefined) throw new Error(`${name} has no formatVersion`);
  if (content.formatVersion !== FORMAT_VERSION) {
    throw new Error(
      `${name} has format ${JSON.stringify(content.formatVersion)}, and this version reads format ${FORMAT_VERSION}`,
    );
  }
  const result = schema.safeParse(content);
  if (!result.success) throw new Error(`${name} is damaged at ${result.error.issues[0]?.path.join(".")}`);
  return result.data;
}

/** Undefined if there is no such file. */
export async function readStored<T>(path: string, schema: z.ZodType<T>): Promise<T | undefined> {
  const text = await readFile(path, "utf8").catch((cause: NodeJS.ErrnoException) => {
    if (cause.code !== "ENOENT") throw new Error(`${path} is damaged or unreadable`, { cause });
  });
  return text === undefined ? undefined : parseStored(text, path, schema);
}
