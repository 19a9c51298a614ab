import { createHash } from "node:crypto";
import { fieldsOf, objectsOf } from "../base/untrusted.ts";
import { csiNameOf } from "../model/volume-id.ts";
import { type Api, statusCodeOf } from "./client.ts";

const READS_AT_ONCE = 8;

/**
 * The controller takes a volume out of status.volumesAttached before it begins the detach, and only the end of its
 * VolumeAttachment shows that the detach is over. These are read in batches, and no further once one is found.
 */
export async function stillAttached(
  api: Api,
  nodeName: string,
  node: unknown,
  ids: readonly string[],
  signal: AbortSignal,
): Promise<string[]> {
  const listed = objectsOf(fieldsOf(node, "status")["volumesAttached"]).map(({ name }) => name);
  const unlisted = ids.filter((id) => !listed.includes(id));
  const detached: string[] = [];
  for (let from = 0; from < unlisted.length && detached.length === from; from += READS_AT_ONCE) {
    const batch = unlisted.slice(from, from + READS_AT_ONCE);
    const exist = await Promise.all(batch.map((id) => hasAttachment(api, nodeName, id, signal)));
    detached.push(...batch.filter((_, index) => !exist[index]));
  }
  return ids.filter((id) => !detached.includes(id));
}

async function hasAttachment(api: Api, nodeName: string, id: string, signal: AbortSignal): Promise<boolean> {
  const csi = csiNameOf(id);
  if (!csi) return false;
  const name = `csi-${createHash("sha256").update(`${csi.handle}${csi.driver}${nodeName}`).digest("hex")}`;
  try {
    await api.request({ method: "GET", path: `/apis/storage.k8s.io/v1/volumeattachments/${name}`, signal });
    return true;
  } catch (error) {
    // To a kubelet's credentials one that has gone is forbidden, rather than not found.
    if (statusCodeOf(error) === 404 || statusCodeOf(error) === 403) return false;
    throw error;
  }
}
