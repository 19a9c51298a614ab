/** A volume's id is its entry in the node's status.volumesInUse. */

export interface CsiName {
  readonly driver: string;
  readonly handle: string;
}

const CSI_PREFIX = "kubernetes.io/csi/";

export function idOfCsiVolume({ driver, handle }: CsiName): string {
  return `${CSI_PREFIX}${driver}^${handle}`;
}

/** Undefined for a volume of one of the kubelet's own plugins. A handle may hold a `^`, and a driver's name may not. */
export function csiNameOf(id: string): CsiName | undefined {
  const end = id.indexOf("^");
  if (!id.startsWith(CSI_PREFIX) || end < 0) return undefined;
  return { driver: id.slice(CSI_PREFIX.length, end), handle: id.slice(end + 1) };
}
