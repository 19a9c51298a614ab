import { readFileSync } from "node:fs";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import type { Clock } from "../base/clock.ts";
import { type Fields, fieldsOf, isFields, textOf } from "../base/untrusted.ts";
import { ConfigError } from "../config/errors.ts";
import { type Credentials, credentialsOf } from "./credentials.ts";
import { type PluginAnswer, runExecPlugin } from "./exec-plugin.ts";
import type { KubectlContext } from "./kubectl-config.ts";

/** A source of credentials for ApiClient. It runs a plugin again only once its answer has expired. */
export function contextCredentials(context: KubectlContext, clock: Clock): () => Promise<Credentials> {
  const isPlain = context.server.startsWith("http:");
  // Like kubectl, it sends no credentials in the clear, as to kubectl proxy.
  const { exec, "auth-provider": provider, tokenFile, ...user } = isPlain ? ({} as Fields) : context.user;
  const cluster = { ...context.cluster, server: context.server, ...(isPlain && { "insecure-skip-tls-verify": true }) };
  let answer: PluginAnswer | undefined;

  return async () => {
    try {
      if (isFields(exec) && (answer?.expiresAtMs ?? -Infinity) <= clock.wallTime().getTime()) {
        answer = await runExecPlugin(exec, cluster);
      }
      const config = new KubeConfig();
      config.loadFromString(
        JSON.stringify({
          clusters: [{ name: "only", cluster }],
          users: [{ name: "only", user: { ...user, ...answer?.user } }],
          contexts: [{ name: "only", context: { cluster: "only", user: "only" } }],
          "current-context": "only",
        }),
      );
      // An OIDC token is not refreshed here: that can spend the refresh token that kubectl has saved.
      const token = typeof tokenFile === "string" && tokenFile ? readFileSync(tokenFile, "utf8").trim() : undefined;
      return await credentialsOf(config, token ?? textOf(fieldsOf(provider, "config")["id-token"]));
    } catch (cause) {
      const { path, code } = cause as NodeJS.ErrnoException;
      if (path === undefined) throw cause;
      throw new ConfigError(`context ${context.name} needs ${path}, which cannot be read (${code}); correct the path`, {
        cause,
      });
    }
  };
}
