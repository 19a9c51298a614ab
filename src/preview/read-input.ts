import { createReadStream } from "node:fs";
import { isatty } from "node:tty";
import { errorAt } from "../config/errors.ts";
import { decodeLongText } from "../config/text.ts";
import type { ClusterPods } from "../model/cluster-pods.ts";
import { CLUSTER_ADVICE, KUBECTL_ADVICE, parseClusterList, parsePodList, type PodList } from "./pod-list.ts";

const MAX_MIB = 256;

const READ_ADVICE: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file; correct the path, or write - for standard input",
  EISDIR: "this is a folder; name a file in it",
  EACCES: "this user may not read it; run as one who may, or plan for a copy",
};

/** The pods in `file`, which is - for standard input. Throws a ConfigError that says what to do. */
export async function readPodFile(file: string, wantedNode: string | undefined): Promise<PodList> {
  const { text, source } = await readText(file, KUBECTL_ADVICE, `list one node's pods: ${KUBECTL_ADVICE}`);
  return parsePodList(text, source, wantedNode);
}

/** As `readPodFile`, for every node. */
export async function readClusterFile(file: string): Promise<ClusterPods> {
  const { text, source } = await readText(file, CLUSTER_ADVICE, "leave --pods out, to have the cluster asked");
  return parseClusterList(text, source);
}

async function readText(file: string, command: string, ifTooLarge: string): Promise<{ text: string; source: string }> {
  const isStdin = file === "-" || file === "/dev/stdin";
  const source = isStdin ? "standard input" : file || "--pods";
  if (isStdin && isatty(0)) {
    throw errorAt(source, undefined, [], `it is a terminal; name a file, or pipe this in: ${command}`);
  }
  // Only the pages that are written take memory, whereas joining the chunks would take twice the file.
  const bytes = Buffer.allocUnsafe(MAX_MIB * 2 ** 20);
  let length = 0;
  try {
    for await (const chunk of (isStdin ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
      chunk.copy(bytes, length);
      if ((length += chunk.length) > bytes.length) break;
    }
  } catch (error) {
    const { code = "", message } = error as NodeJS.ErrnoException;
    throw errorAt(source, undefined, [], READ_ADVICE[code] ?? `it cannot be read (${message})`);
  }
  if (length > bytes.length) {
    throw errorAt(source, undefined, [], `it is larger than ${MAX_MIB} MiB; ${ifTooLarge}`);
  }
  return { text: decodeLongText(bytes.subarray(0, length)), source };
}
