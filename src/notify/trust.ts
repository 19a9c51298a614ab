import { readFile } from "node:fs/promises";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";

/** Where Debian, Red Hat and SUSE collect the authorities that the host trusts. */
const HOST_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
];

export type ReadHostFile = (path: string) => Promise<string | undefined>;

/** The public authorities that Node brings, and the host's, which it would ignore. */
export class Trust {
  readonly #readHostFile: ReadHostFile;
  #reading: Promise<SecureContext> | undefined;
  #built: { readonly added: string; readonly context: SecureContext } | undefined;

  constructor(readHostFile: ReadHostFile) {
    this.#readHostFile = readHostFile;
  }

  context(): Promise<SecureContext> {
    return (this.#reading ??= this.#read());
  }

  /** The next call looks for authorities that have been added since. */
  doubt(): void {
    this.#reading = undefined;
  }

  async #read(): Promise<SecureContext> {
    let ofHost: string | undefined;
    for (const path of HOST_BUNDLES) ofHost ??= await this.#readHostFile(path).catch(() => undefined);
    // Naming any authority turns Node's own reading of this off.
    const extra = await readFile(process.env["NODE_EXTRA_CA_CERTS"] ?? "", "utf8").catch(() => undefined);
    const added = [ofHost, extra].join("\n");
    // Building it holds the whole process up for a moment, and retries fall into a shutdown.
    if (this.#built?.added !== added)
      this.#built = { added, context: createSecureContext({ ca: [...rootCertificates, ofHost ?? "", extra ?? ""] }) };
    return this.#built.context;
  }
}
