import { type Fields, fieldsOf, listOf, numberOf, objectsOf, textOf } from "../base/untrusted.ts";
import { MOUNT_MODES, type MountMode, type Traits } from "../plan/traits.ts";

export function readTraits(spec: Fields): Traits {
  const [inits, mains] = [objectsOf(spec["initContainers"]), objectsOf(spec["containers"])];
  const containers = [...inits, ...mains];
  const contexts = containers.map((container) => fieldsOf(container, "securityContext"));
  const volumes = objectsOf(spec["volumes"]);
  const lasting = [...mains, ...inits.filter(({ restartPolicy }) => restartPolicy === "Always")];
  const images = distinct(lasting.flatMap(({ image }) => imageName(textOf(image)) ?? []));
  const mounts = readMounts(volumes, containers);
  const volumeServers = distinct(volumes.flatMap(serversOf));
  return {
    ports: distinct(
      containers
        .flatMap((container) => objectsOf(container["ports"]))
        .flatMap(({ containerPort }) => numberOf(containerPort) ?? []),
    ),
    privileged: contexts.some(({ privileged }) => privileged === true),
    capabilities: distinct(
      contexts
        .flatMap((context) => listOf(fieldsOf(context, "capabilities")["add"]))
        .flatMap((name) => textOf(name)?.toUpperCase().replace(/^CAP_/, "") ?? []),
    ),
    ...(images.length > 0 && { images }),
    ...(mounts.length > 0 && { mounts }),
    ...(volumeServers.length > 0 && { volumeServers }),
  };
}

function distinct<T>(items: readonly T[]): T[] {
  return [...new Set(items)];
}

/** A mirror changes the registry and the folders, and keeps this. */
function imageName(reference: string | undefined): string | undefined {
  return textOf(reference?.split("/").at(-1)?.split(/[:@]/)[0]);
}

/** Of several mounts of one path, the one that allows the most counts. */
function readMounts(volumes: readonly Fields[], containers: readonly Fields[]): NonNullable<Traits["mounts"]> {
  const pathOf = new Map(volumes.map((volume) => [volume["name"], textOf(fieldsOf(volume, "hostPath")["path"])]));
  const modes = new Map<string, MountMode>();
  for (const mount of containers.flatMap((container) => objectsOf(container["volumeMounts"]))) {
    const [path, mode] = [pathOf.get(mount["name"]), modeOf(mount)];
    if (path !== undefined && MOUNT_MODES.indexOf(mode) >= MOUNT_MODES.indexOf(modes.get(path) ?? "reads"))
      modes.set(path, mode);
  }
  return [...modes].flatMap(([path, mode]) => (mode === "writes" ? [] : { path, mode }));
}

function modeOf({ mountPropagation, readOnly }: Fields): MountMode {
  if (mountPropagation === "Bidirectional") return "shares";
  if (readOnly === true) return "reads";
  return mountPropagation === "HostToContainer" ? "follows" : "writes";
}

function serversOf(volume: Fields): string[] {
  const [iscsi, csi] = [fieldsOf(volume, "iscsi"), fieldsOf(volume, "csi")];
  return [
    fieldsOf(volume, "nfs")["server"],
    csi["driver"] === "nfs.csi.k8s.io" ? fieldsOf(csi, "volumeAttributes")["server"] : undefined,
    iscsi["targetPortal"],
    ...listOf(iscsi["portals"]),
  ].flatMap((address) => hostOf(textOf(address)) ?? []);
}

/** An IPv6 address has a port only if it is in brackets. */
function hostOf(address: string | undefined): string | undefined {
  const [, bracketed, beforePort] = /^\[(.+)\](?::\d+)?$|^([^:]+):\d+$/.exec(address ?? "") ?? [];
  return (bracketed ?? beforePort ?? address)?.toLowerCase();
}
