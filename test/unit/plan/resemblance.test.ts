import { expect, test } from "vitest";
import { resemblanceOf } from "../../../src/plan/resemblance.ts";
import { main, makePod, ownedBy } from "../support/pods.ts";

/** In `shape`, a word is a host path, a port, a capability, or one of "daemon", "host" and "privileged". */
function podOf(name, shape) {
  const words = shape.split(" ");
  return makePod(name, {
    ...ownedBy(words.includes("daemon") ? "DaemonSet" : "ReplicaSet"),
    hostNetwork: words.includes("host"),
    hostPaths: words.filter((word) => word.startsWith("/")),
    traits: {
      ports: words.map(Number).filter(Boolean),
      privileged: words.includes("privileged"),
      capabilities: words.filter((word) => /^[A-Z_]+$/.test(word)),
    },
  });
}

test.each([
  ["storage", "san-agent", "/etc/iscsi/", "mounts /etc/iscsi/"],
  ["storage", "target", "4420", "serves port 4420"],
  ["storage", "acme-disk-server", "/dev/nvme0n1", 'has "disk" in its name, mounts /dev/nvme0n1'],
  ["storage", "seaweedfs-mount", "privileged", 'has "seaweedfs" in its name, is privileged'],
  ["storage", "engine", "daemon host /dev /run/udev", "belongs to a DaemonSet, mounts /dev, mounts /run/udev"],
  ["network", "proxy", "host /run/xtables.lock /lib/modules", "is on the host network, mounts /run/xtables.lock"],
  ["network", "fabric", "host /var/run/netns", "is on the host network, mounts /var/run/netns"],
  ["network", "speaker", "host 179", "is on the host network, serves port 179"],
  ["network", "keepalived", "host NET_ADMIN", 'is on the host network, has "keepalived" in its name, has NET_ADMIN'],
  ["network", "lb", "daemon host /sys/fs/bpf", "is on the host network, belongs to a DaemonSet, mounts /sys/fs/bpf"],
  ["network", "lb", "daemon host NET_ADMIN", "is on the host network, belongs to a DaemonSet, has NET_ADMIN"],
])("%s is what %s with %s looks like", (tier, name, shape, signs) => {
  const found = resemblanceOf(podOf(name, shape));
  expect([found.tier, found.signs.join(", ")]).toEqual([tier, signs]);
});

test.each([
  ["web", "8080"],
  ["storage-api", "8080"],
  ["node-exporter", "daemon host 9100 /proc /sys / /run/udev"],
  ["smartctl-exporter", "daemon privileged /dev /run/udev"],
  ["zfs-exporter", "daemon privileged /dev/zfs"],
  ["cadvisor", "daemon privileged / /sys /dev/disk"],
  ["node-problem-detector", "daemon host privileged /var/log /dev/kmsg"],
  ["security-sensor", "daemon host privileged NET_ADMIN /dev /lib/modules /proc /sys/fs/bpf /sys/kernel/debug"],
  ["generic-device-plugin", "daemon privileged /dev /run/udev /var/lib/kubelet/device-plugins"],
  ["nvidia-driver-daemonset", "daemon privileged /dev /lib/modules /run/nvidia"],
  ["ingress-nginx-controller", "daemon host NET_BIND_SERVICE 80 443"],
  ["haproxy-ingress", "daemon host NET_ADMIN 80 443"],
  ["traefik", "daemon host NET_BIND_SERVICE 80 443"],
  ["kured", "daemon host privileged /var/run"],
  ["home-assistant", "host privileged NET_ADMIN /dev /run/udev /run/dbus"],
  ["jellyfin", "host privileged /dev/dri /mnt/media"],
  ["torrent-vpn", "NET_ADMIN /dev/net/tun"],
  ["wireguard", "NET_ADMIN 51820 /lib/modules"],
  ["dind", "privileged /lib/modules /sys/fs/cgroup"],
  ["nfs-client", "privileged"],
])("%s with %s looks like neither", (name, shape) => {
  expect(resemblanceOf(podOf(name, shape))).toBeUndefined();
});

test("a pod that runs to its end serves nobody", () => {
  expect(resemblanceOf({ ...podOf("prepare", "/etc/iscsi"), containers: [main("main", "Never")] })).toBeUndefined();
});

test("only the first image counts as a name", () => {
  const pod = podOf("agent", "/etc/lvm");
  const withImages = (...images) => resemblanceOf({ ...pod, traits: { ...pod.traits, images } })?.tier;
  expect([withImages("lvm-exporter"), withImages("agent", "lvm-exporter")]).toEqual([undefined, "storage"]);
});

test("a pod without traits is judged by its mounts and labels", () => {
  const pod = makePod("a", { labels: { app: "acme-lvm" }, hostPaths: ["/dev"] });
  expect(resemblanceOf(pod)).toEqual({ tier: "storage", signs: ['has "lvm" in its name', "mounts /dev"] });
});
