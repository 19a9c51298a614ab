/** Whom credentials name, and how long they last. Nothing here is verified: that is the API server's part. */
import { X509Certificate } from "node:crypto";
import { fieldsOf, numberOf, textOf } from "../base/untrusted.ts";
import type { Credentials } from "./credentials.ts";

export interface Lifetime {
  readonly what: "client certificate" | "token" | "cluster's CA certificate";
  readonly subject: string | undefined;
  /** In wall-clock time. */
  readonly fromMs: number | undefined;
  readonly untilMs: number | undefined;
}

export function lifetimesOf({ tls, headers }: Credentials): Lifetime[] {
  const [client] = certificatesIn(tls.cert, "client certificate");
  // A bundle keeps the old authority beside the new one while they are rotated.
  const [authority] = certificatesIn(tls.ca, "cluster's CA certificate").sort(
    (a, b) => (b.untilMs ?? 0) - (a.untilMs ?? 0),
  );
  return [client, ofToken(headers["Authorization"] ?? ""), authority].filter((found) => found !== undefined);
}

/** The user that the API server takes these credentials for, where they say so. */
export function userOf(credentials: Credentials): string | undefined {
  return lifetimesOf(credentials).find(({ what }) => what !== "cluster's CA certificate")?.subject;
}

export function isKubelet(user: string | undefined): boolean {
  return user?.startsWith("system:node:") === true;
}

function certificatesIn(pem: Credentials["tls"]["ca"], what: Lifetime["what"]): Lifetime[] {
  const blocks = pem?.toString().match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.map((block) => {
    const { subject, validFrom, validTo } = new X509Certificate(block);
    return {
      what,
      subject: /^CN=(.+)$/m.exec(subject)?.[1],
      fromMs: Date.parse(validFrom),
      untilMs: Date.parse(validTo),
    };
  });
}

function ofToken(authorization: string): Lifetime | undefined {
  const [, payload] = /^Bearer [\w-]+\.([\w-]+)\.[\w-]*$/.exec(authorization) ?? [];
  try {
    const claims = fieldsOf(JSON.parse(Buffer.from(payload ?? "", "base64url").toString()));
    const [fromMs, untilMs] = [claims["nbf"] ?? claims["iat"], claims["exp"]].map((claim) => {
      const ms = (numberOf(claim) ?? NaN) * 1000;
      return Number.isNaN(new Date(ms).getTime()) ? undefined : ms;
    });
    return { what: "token", subject: textOf(claims["sub"]), fromMs, untilMs };
  } catch {
    return undefined;
  }
}
