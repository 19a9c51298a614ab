/** Real kube-proxy on a lab node. */
import { copyFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { embedded, kubeconfigText } from "./pki.ts";
import { findProgram, waitFor } from "./shell.ts";

const UNIT = "kube-proxy.service";
const KUBECONFIG = "/etc/kubernetes/kube-proxy.conf";
/** By default it resizes the connection table, which all network namespaces share. */
const LEAVE_CONNTRACK = ["max-per-core", "tcp-timeout-established", "tcp-timeout-close-wait"].map(
  (setting) => `--conntrack-${setting}=0`,
);

/** In iptables mode, with its default settings but for `flags`. It runs until the node goes off. */
export async function startKubeProxy(node, ...flags) {
  const { controlPlane, lab } = node;
  const folder = dirname(lab.binaries.kubelet);
  const program = findProgram("kube-proxy", [folder]);
  if (!program) throw new Error(`The lab needs kube-proxy in ${folder}, beside its kubelet`);
  copyFileSync(program, join(node.root, "usr/bin/kube-proxy"));
  const user = embedded(await controlPlane.ca.issue("kube-proxy", "/CN=system:kube-proxy"));
  node.write(KUBECONFIG, kubeconfigText(controlPlane.server, controlPlane.ca, user));
  const own = [`--kubeconfig=${KUBECONFIG}`, `--hostname-override=${node.name}`, "--proxy-mode=iptables"];
  await node.sh(`systemd-run --unit=${UNIT} kube-proxy ${[...own, ...LEAVE_CONNTRACK, ...flags].join(" ")}`);
}

/** Returns once the node's rules lead to exactly `count` endpoints with that port. */
export async function waitUntilRouted(node, port, count) {
  const isRouted = async () => {
    const rules = await node.sh("iptables-save --table nat");
    return rules.match(new RegExp(` -> [\\d.]+:${port}"`, "g"))?.length === count;
  };
  await waitFor(`kube-proxy to route to ${count} endpoints`, isRouted).catch(async (cause) => {
    throw new Error(`kube-proxy on ${node.name} lacks rules:\n${(await node.journal(UNIT)).slice(-6000)}`, { cause });
  });
}
