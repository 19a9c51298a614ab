/** The file systems of nodes with an older or a newer Debian than the lab's usual one. */
import { nodeRootfs } from "./rootfs.ts";

export const debian13Rootfs = (progress) =>
  nodeRootfs(progress, { suite: "trixie", add: ["dbus-broker"], drop: ["dbus"] });
