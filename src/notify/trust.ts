import { readFile } from "node:fs/promises";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";

/** Where Debian, Red Hat and SUSE collect the authorities that the host trusts. */
const HOST_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
];

export type ReadHostFile = (path: string) => Promise<string | undefined>;

/** The public authorities that Node brings, and the host's, which it would ignore. Never rejects. */
export async function readTrust(readHostFile: ReadHostFile): Promise<SecureContext> {
  let ofHost: string | undefined;
  for (const path of HOST_BUNDLES) ofHost ??= await readHostFile(path).catch(() => undefined);
  // Naming any authority turns Node's own reading of this off.
  const extra = await readFile(process.env["NODE_EXTRA_CA_CERTS"] ?? "", "utf8").catch(() => undefined);
  return createSecureContext({ ca: [...rootCertificates, ofHost ?? "", extra ?? ""] });
}
