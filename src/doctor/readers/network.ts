/** How this host reaches an address, and which process that depends on. Nothing here sends a packet, but for a name lookup. */
import { createSocket } from "node:dgram";
import { lookup } from "node:dns/promises";
import { isIPv6, SocketAddress } from "node:net";
import { networkInterfaces } from "node:os";
import type { HostFiles } from "../../host/files.ts";

const TCP_LISTEN = "0A";

export interface Route {
  readonly address: string;
  /** The address is one of this host's. */
  readonly isLocal: boolean;
  readonly device: string | undefined;
}

/** The pod that a process belongs to, as the runtime knows it, or else its unit. */
export interface Holder {
  readonly podUid: string | undefined;
  readonly unit: string | undefined;
}

export async function routeTo(hostname: string, port: number): Promise<Route> {
  const { address, family } = await lookup(hostname);
  const deviceWith = (wanted: string): string | undefined =>
    Object.entries(networkInterfaces()).find(([, entries]) => entries?.some((own) => own.address === wanted))?.[0];
  const ownDevice = address.startsWith("127.") ? "lo" : deviceWith(address);
  if (ownDevice !== undefined) return { address, isLocal: true, device: ownDevice };

  // Connecting a UDP socket only has the kernel choose the route, policy rules included.
  const socket = createSocket(family === 6 ? "udp6" : "udp4");
  try {
    await new Promise<void>((resolve, reject) => {
      socket.on("error", reject).on("connect", resolve).connect(port, address);
    });
    return { address, isLocal: false, device: deviceWith(socket.address().address) };
  } finally {
    socket.close();
  }
}

export async function listenerOn(files: HostFiles, address: string, port: number): Promise<Holder | undefined> {
  const tables = await Promise.all(["tcp", "tcp6"].map((name) => files.read(`/proc/net/${name}`)));
  const sockets = tables
    .flatMap((table = "") => table.split("\n"))
    .map((row) => row.trim().split(/[\s:]+/))
    .filter((fields) => fields[5] === TCP_LISTEN && parseInt(fields[2] ?? "", 16) === port)
    .map((fields) => ({ address: decodeAddress(fields[1] ?? ""), link: `socket:[${fields[13]}]` }));
  const exact = sockets.filter((socket) => socket.address === address);
  const wildcards = sockets.filter(
    (socket) => socket.address === "::" || (socket.address === "0.0.0.0" && !isIPv6(address)),
  );
  const links = (exact.length > 0 ? exact : wildcards).map(({ link }) => link);
  return links.length > 0 ? findHolder(files, (link) => links.includes(link)) : undefined;
}

/** The process that serves a TUN or TAP device, as most VPNs do. Undefined for any other kind of device. */
export async function tunnelHolder(files: HostFiles, device: string): Promise<Holder | undefined> {
  if ((await files.read(`/sys/class/net/${device}/tun_flags`)) === undefined) return undefined;
  return findHolder(
    files,
    async (link, infoFile) =>
      link.endsWith("/net/tun") && /^iff:\s*(\S+)$/m.exec((await files.read(infoFile)) ?? "")?.[1] === device,
  );
}

/** The kernel prints each 32-bit word of an address in the host's byte order. */
function decodeAddress(hex: string): string {
  const bytes = Buffer.from(new Uint32Array((hex.match(/.{8}/g) ?? []).map((word) => parseInt(word, 16))).buffer);
  if (bytes.length === 4) return bytes.join(".");
  const address = bytes.toString("hex").replace(/.{4}(?!$)/g, "$&:");
  return new SocketAddress({ address, family: "ipv6" }).address.replace(/^::ffff:(?=.*\.)/, "");
}

async function findHolder(
  files: HostFiles,
  holds: (link: string, infoFile: string) => boolean | Promise<boolean>,
): Promise<Holder | undefined> {
  const ownNetwork = await files.linkTarget("/proc/self/ns/net");
  for (const folder of (await files.list("/proc")).filter((name) => /^\d+$/.test(name)).map((pid) => `/proc/${pid}`)) {
    if ((await files.linkTarget(`${folder}/ns/net`)) !== ownNetwork) continue;
    for (const descriptor of await files.list(`${folder}/fd`).catch(() => [])) {
      const link = await files.linkTarget(`${folder}/fd/${descriptor}`);
      if (link === undefined || !(await holds(link, `${folder}/fdinfo/${descriptor}`))) continue;
      const cgroups = (await files.read(`${folder}/cgroup`)) ?? "";
      return {
        podUid: /[-/]pod([0-9a-f][0-9a-f_-]{31,35})/.exec(cgroups)?.[1]?.replaceAll("_", "-"),
        unit: /([^/\n]+\.service)$/m.exec(cgroups)?.[1],
      };
    }
  }
  return undefined;
}
