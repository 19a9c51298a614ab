/** A workstation on the lab's bridge, which reaches the nodes as an admin's does: over ssh, as a user with sudo. */
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { enclosingLab } from "./namespaces.ts";
import { installOn } from "./operator-tools.ts";
import { attempt, run } from "./shell.ts";

async function admit(node, packages, publicKey) {
  node.write("/etc/ssh/sshd_config.d/lab.conf", "UsePAM no\nPasswordAuthentication no\n");
  await installOn(node, packages);
  await node.sh("useradd --create-home --password '*' operator-1; echo 127.0.1.1 $(cat /etc/hostname) >>/etc/hosts");
  node.write("/home/operator-1/.ssh/authorized_keys", publicKey);
  node.write("/etc/sudoers.d/operator", "operator-1 ALL=(ALL) NOPASSWD: ALL\n");
}

/** The workstation shares this machine's files, so its program has only the commands that read the cluster. */
async function installPrograms(home, { deb, binaries }) {
  await run("dpkg-deb", ["--extract", deb, join(home, "agent")]);
  const folder = join(home, "agent/usr/lib/kubelet-shutdown-agent");
  const launcher = `#!/bin/sh\ncase $1 in nodes | report) exec ${folder}/node ${folder}/app/main.mjs "$@" ;; esac\nexit 127\n`;
  writeFileSync(join(home, "bin/kubelet-shutdown-agent"), launcher, { mode: 0o755 });
  symlinkSync(binaries.kubectl, join(home, "bin/kubectl"));
}

/** Returns the way to run a playbook's text on the group k8s_nodes, which has these nodes and nothing else. */
export async function setUpAnsible(nodes, controlPlane) {
  const lab = enclosingLab();
  const { ansible, sshServer } = lab.operatorTools;
  const home = join(lab.dir, "ws");
  const [key, sshConfig, inventory, playbook] = ["key", "ssh", "hosts", "playbook.yaml"].map((name) =>
    join(home, name),
  );
  mkdirSync(join(home, "bin"), { recursive: true });
  await run(join(ansible, "bin/ssh-keygen"), ["-q", "-t", "ed25519", "-N", "", "-f", key]);
  const publicKey = readFileSync(`${key}.pub`, "utf8");
  await Promise.all([installPrograms(home, lab), ...nodes.map((node) => admit(node, sshServer, publicKey))]);

  const sshOptions = [`IdentityFile ${key}`, "IdentitiesOnly yes", "StrictHostKeyChecking accept-new"];
  writeFileSync(sshConfig, [...sshOptions, `UserKnownHostsFile ${home}/known`, ""].join("\n"));
  const variables = "ansible_connection=ssh ansible_user=operator-1 ansible_python_interpreter=/usr/bin/python3";
  const hosts = nodes.map(({ name, network }) => `${name} ansible_host=${network.address} ${variables}`);
  writeFileSync(inventory, ["[k8s_nodes]", ...hosts, ""].join("\n"));
  writeFileSync(join(home, "ansible.cfg"), "");

  const env = {
    PATH: `${home}/bin:${ansible}/bin:/usr/bin:/bin`,
    HOME: home,
    LC_ALL: "C.UTF-8",
    KUBECONFIG: controlPlane.adminKubeconfig,
    ANSIBLE_CONFIG: join(home, "ansible.cfg"),
    ANSIBLE_PIPELINING: "true",
    ANSIBLE_SSH_COMMON_ARGS: `-F ${sshConfig}`,
    ANSIBLE_SSH_CONTROL_PATH_DIR: home,
  };
  return async (text, ...flags) => {
    writeFileSync(playbook, text);
    const args = ["-i", inventory, playbook, ...flags];
    const { status, stdout, stderr } = await attempt(join(ansible, "bin/ansible-playbook"), args, { env, cwd: home });
    const failure = stdout.split(/^TASK /m).find((part) => /^fatal: /m.test(part));
    return { status, failedTask: failure && /^\[(.*)\]/.exec(failure)[1], output: stdout + stderr };
  };
}
