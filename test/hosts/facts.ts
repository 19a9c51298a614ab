/** What runs on the node, asked of the running programs. It is printed too, for the table in docs/tested.md. */
export async function factsOf(node) {
  const { nodeInfo } = (await node.object()).status;
  const facts = {
    release: await node.sh(". /etc/os-release; echo $VERSION_CODENAME"),
    systemd: parseInt(await node.sh("systemctl show --property=Version --value")),
    bus: (await node.sh("ps -o args= $(systemctl show --property=MainPID --value dbus)")).match(/dbus-[a-z]+/)[0],
    glibc: (await node.sh("getconf GNU_LIBC_VERSION")).split(" ")[1],
    cgroups: (await node.sh("stat --file-system --format=%T /sys/fs/cgroup")) === "cgroup2fs" ? "v2" : "v1",
    runtime: nodeInfo.containerRuntimeVersion,
    kubelet: nodeInfo.kubeletVersion,
    kernel: nodeInfo.kernelVersion,
  };
  console.log(JSON.stringify(facts));
  return facts;
}
