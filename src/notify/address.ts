import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { type NoticeTarget, readAddress } from "../config/notify.ts";
import { decodeText } from "../config/text.ts";
import { codeOf, NotSent } from "./not-sent.ts";

/** Servers take far less. */
const MOST_BYTES = 64 * 1024;

/**
 * A file is read each time, since a Secret changes under a running pod. Errors do not quote its path: after a slip, that
 * may be the secret part of an address.
 */
export async function addressOf({ url, urlFile }: NoticeTarget, isInPod: boolean): Promise<URL> {
  if (url !== undefined) return new URL(url);
  const bytes = await readStart(urlFile).catch((error: unknown) => {
    throw unreadable(urlFile, codeOf(error), isInPod);
  });
  try {
    return new URL(readAddress(decodeText(bytes)));
  } catch (error) {
    const [holder, advice] = [isInPod ? "Secret" : "urlFile", (error as SyntaxError).message];
    throw new NotSent(`its ${holder} holds no usable address`, `Correct the ${holder}: ${advice}.`);
  }
}

async function readStart(path: string): Promise<Buffer> {
  // Without O_NONBLOCK, a pipe in the file's place would hold one of Node's four threads for good.
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const { buffer, bytesRead } = await file.read({ buffer: Buffer.alloc(MOST_BYTES) }).finally(() => file.close());
  return buffer.subarray(0, bytesRead);
}

function unreadable(path: string, code: string, isInPod: boolean): NotSent {
  if (code === "EACCES") return new NotSent("this user may not read its urlFile", "Run the command with sudo.");
  if (code !== "ENOENT") return new NotSent(`its urlFile cannot be read (${code})`, "Make it a plain file.");
  if (!isInPod)
    return new NotSent("its urlFile does not exist", "Correct the path, or write the address into that file.");
  const [name, key] = path.split("/").slice(-2);
  return new NotSent(
    "its Secret or key does not exist",
    `Create the Secret ${name} with the key ${key} in the agent's namespace. The pod sees it within two minutes.`,
  );
}
