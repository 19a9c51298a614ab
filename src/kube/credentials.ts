import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import type { RequestOptions } from "node:https";
import { dirname, resolve } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { parse } from "yaml";
import { fieldsOf, objectsOf, textOf } from "../base/untrusted.ts";

export interface Credentials {
  readonly server: string;
  readonly tls: Pick<RequestOptions, "ca" | "cert" | "key" | "servername" | "rejectUnauthorized">;
  readonly headers: Readonly<Record<string, string>>;
  /** Set if the kubeconfig names a proxy. */
  readonly proxyAgent: RequestOptions["agent"];
}

/** Reads the kubeconfig and every file that it names afresh, so that a rotation is picked up. */
export async function readCredentials(kubeconfig: string): Promise<Credentials> {
  const config = load(kubeconfig);
  if (!config.getCurrentCluster() || !config.getCurrentUser())
    throw new Error(
      `${kubeconfig} has no current context with a cluster and a user; set one, or name another kubeconfig`,
    );

  return credentialsOf(config, tokenFromFile(kubeconfig, config.getCurrentUser()?.name));
}

/** Those of the current context. `token` outranks the kubeconfig's own. */
export async function credentialsOf(config: KubeConfig, token?: string): Promise<Credentials> {
  const cluster = config.getCurrentCluster();
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const { ca, cert, key, servername, rejectUnauthorized = true } = options;
  const authorization = token
    ? `Bearer ${token}`
    : options.auth && `Basic ${Buffer.from(options.auth).toString("base64")}`;
  return {
    server: cluster?.server ?? "",
    tls: { ca, cert, key, servername, rejectUnauthorized },
    headers: { ...(options.headers as Record<string, string>), ...(authorization && { Authorization: authorization }) },
    proxyAgent: cluster?.proxyUrl ? options.agent : undefined,
  };
}

function load(kubeconfig: string): KubeConfig {
  const config = new KubeConfig();
  try {
    config.loadFromFile(kubeconfig);
  } catch (error) {
    // A YAML error goes on to quote the file, keys and tokens included, so only its first line is kept.
    // eslint-disable-next-line preserve-caught-error
    throw new Error(`${kubeconfig} cannot be read as a kubeconfig: ${(error as Error).message.split("\n")[0]}`);
  }
  return config;
}

/** The library passes over the key `tokenFile`. */
function tokenFromFile(kubeconfig: string, userName: string | undefined): string | undefined {
  const text = readFileSync(kubeconfig, "utf8");
  // This runs for nearly every request of an idle agent, and parsing is most of its cost.
  if (!text.includes("tokenFile")) return undefined;
  const users = objectsOf(fieldsOf(parse(text, { logLevel: "silent" }))["users"]);
  const file = textOf(
    fieldsOf(
      users.find(({ name }) => name === userName),
      "user",
    )["tokenFile"],
  );
  return file && readFileSync(resolve(dirname(kubeconfig), file), "utf8").trim();
}

/** The node that a kubeconfig's client certificate speaks for, if it has such a certificate. */
export async function nodeNameInCertificate(kubeconfig: string): Promise<string | undefined> {
  try {
    const { cert } = (await readCredentials(kubeconfig)).tls;
    return /^CN=system:node:(.+)$/m.exec(new X509Certificate(cert as Buffer).subject)?.[1];
  } catch {
    return undefined;
  }
}
