import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "./shell.ts";

/** The lab's end of the bridge: the API server and the timeline listen here. */
export const HUB_ADDRESS = "10.77.0.1";

export const nodeAddress = (index) => `10.77.0.${10 + index}`;

const addressesOf = (index) => ({ address: nodeAddress(index), podCidr: `10.78.${index}.0/24` });

const ip = (line) => run("ip", line.split(" "));

export async function createBridge() {
  const interfaces = [...readFileSync("/proc/net/dev", "utf8").matchAll(/^\s*(\S+):/gm)].map((match) => match[1]);
  if ((await ip("route show table all")).trim() !== "") {
    throw new Error(`The lab only starts in an empty network namespace, and this one has ${interfaces.join(", ")}`);
  }
  await ip("link set lo up");
  await ip("link add hub address 02:00:00:77:00:01 type bridge");
  await ip(`address add ${HUB_ADDRESS}/24 dev hub`);
  await ip("link set hub up");
  // The way from a node to the pods of another. The setting belongs to this network namespace.
  writeFileSync("/proc/sys/net/ipv4/ip_forward", "1");
}

/** Gives node number `index` a network namespace on the bridge, which lasts through its reboots. */
export async function connectNode(dir, index) {
  const network = { namespace: join(dir, `net-${index}`), ...addressesOf(index) };
  const inside = (line) => run("nsenter", [`--net=${network.namespace}`, "ip", ...line.split(" ")]);
  writeFileSync(network.namespace, "");
  await run("unshare", [`--net=${network.namespace}`, "true"]);
  await run("ip", ["link", "add", `node${index}`, "type", "veth", "peer", "name", "eth0", "netns", network.namespace]);
  await ip(`link set node${index} master hub up`);
  await inside("link set lo up");
  await inside(`address add ${network.address}/24 dev eth0`);
  await inside("link set eth0 up");
  await inside(`route add default via ${HUB_ADDRESS}`);
  await ip(`route add ${network.podCidr} via ${network.address}`);
  return network;
}

/** Gives machine number `index` a tap on the bridge. The machine sets its own address. */
export async function connectMachine(index) {
  const network = { tap: `node${index}`, mac: `02:00:00:77:01:0${index}`, ...addressesOf(index) };
  await ip(`tuntap add ${network.tap} mode tap`);
  await ip(`link set ${network.tap} master hub up`);
  await ip(`route add ${network.podCidr} via ${network.address}`);
  return network;
}
