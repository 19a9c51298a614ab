import { mkdirSync, readFileSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";
import { run } from "./shell.ts";

const NEW_CERTIFICATE = [
  "req",
  "-x509",
  "-newkey",
  "ec",
  "-pkeyopt",
  "ec_paramgen_curve:P-256",
  "-nodes",
  "-days",
  "2",
];

/** A throwaway certificate authority in `dir`. */
export async function createAuthority(dir) {
  mkdirSync(dir, { recursive: true });
  async function create(name, subject, extra) {
    const [certFile, keyFile] = [join(dir, `${name}.crt`), join(dir, `${name}.key`)];
    await run("openssl", [...NEW_CERTIFICATE, "-subj", subject, "-out", certFile, "-keyout", keyFile, ...extra]);
    return { certFile, keyFile, cert: readFileSync(certFile, "utf8"), key: readFileSync(keyFile, "utf8") };
  }
  const ca = await create("ca", "/CN=lab", []);
  const signed = ["-CA", ca.certFile, "-CAkey", ca.keyFile, "-addext", "basicConstraints=critical,CA:FALSE"];
  return {
    ...ca,
    issue: (name, subject, ...addresses) => {
      const names = addresses.map((address) => `${isIP(address) ? "IP" : "DNS"}:${address}`).join();
      return create(name, subject, [...signed, ...(names ? ["-addext", `subjectAltName=${names}`] : [])]);
    },
  };
}

export function kubeconfigText(server, ca, user) {
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "lab", cluster: { server, "certificate-authority-data": btoa(ca.cert) } }],
    users: [{ name: "lab", user }],
    contexts: [{ name: "lab", context: { cluster: "lab", user: "lab" } }],
    "current-context": "lab",
  });
}

export const embedded = ({ cert, key }) => ({ "client-certificate-data": btoa(cert), "client-key-data": btoa(key) });
