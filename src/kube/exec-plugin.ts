/** Runs a credential plugin as kubectl does. The library's runner hides its prompts, and tells it nothing. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { isatty } from "node:tty";
import { type Fields, fieldsOf, listOf, objectsOf, textOf } from "../base/untrusted.ts";
import { ConfigError } from "../config/errors.ts";

const CLUSTER_EXTENSION = "client.authentication.k8s.io/exec";

export interface PluginAnswer {
  /** In the keys of a kubeconfig's user. */
  readonly user: Fields;
  readonly expiresAtMs: number;
}

/** It has no deadline, because it may be waiting for a person to log in. */
export async function runExecPlugin(exec: Fields, cluster: Fields): Promise<PluginAnswer> {
  const command = textOf(exec["command"]);
  if (command === undefined) throw new ConfigError("the kubeconfig's user has an exec with no command; add one");
  const plugin = `the credential plugin ${command}`;
  const interactive = exec["interactiveMode"] !== "Never" && isatty(0);
  if (exec["interactiveMode"] === "Always" && !interactive) {
    throw new ConfigError(`${plugin} needs a terminal on standard input; run this from one`);
  }
  const spec = { interactive, ...(exec["provideClusterInfo"] === true && { cluster: clusterInfo(cluster) }) };
  const env = {
    ...process.env,
    ...Object.fromEntries(objectsOf(exec["env"]).map(({ name, value }) => [String(name), String(value)])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: exec["apiVersion"], kind: "ExecCredential", spec }),
  };
  const child = spawn(command, listOf(exec["args"]).map(String), {
    env,
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
  });
  const [output] = await Promise.all([text(child.stdout), once(child, "close")]).catch(
    ({ code }: NodeJS.ErrnoException) => {
      const hint = textOf(exec["installHint"])?.trim() ?? "install it, or correct its path in the kubeconfig";
      throw new ConfigError(`${plugin} cannot be started (${code}); ${hint}`);
    },
  );
  if (child.exitCode !== 0) {
    throw new Error(`${plugin} ended with ${child.exitCode ?? child.signalCode}; log in as you would for kubectl`);
  }
  const answer = readAnswer(output);
  if (!answer) throw new Error(`${plugin} printed no token or certificate; check that kubectl works with it`);
  return answer;
}

function clusterInfo(cluster: Fields): Fields {
  const { extensions, "certificate-authority": caFile, ...rest } = cluster;
  return {
    ...rest,
    ...(typeof caFile === "string" && caFile && { "certificate-authority-data": readFileSync(caFile, "base64") }),
    config: objectsOf(extensions).find(({ name }) => name === CLUSTER_EXTENSION)?.["extension"],
  };
}

/** JSON.parse's error would quote the token. */
function readAnswer(output: string): PluginAnswer | undefined {
  let status: Fields;
  try {
    status = fieldsOf(JSON.parse(output), "status");
  } catch {
    return undefined;
  }
  const [token, cert, key] = ["token", "clientCertificateData", "clientKeyData"].map((name) => textOf(status[name]));
  if (!token && !(cert && key)) return undefined;
  const base64 = (pem: string): string => Buffer.from(pem).toString("base64");
  return {
    user: { token, ...(cert && key && { "client-certificate-data": base64(cert), "client-key-data": base64(key) }) },
    expiresAtMs: Date.parse(textOf(status["expirationTimestamp"]) ?? "") || Infinity,
  };
}
