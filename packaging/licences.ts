import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { ROOT } from "./bundle.ts";

/** The licence texts of the libraries among `inputs`, and of Node if its installation has one. */
export function bundledLicences(inputs: readonly string[], node: string): string {
  const folders = new Set(inputs.flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []));
  const sections = [...folders].sort().map((folder) => {
    const path = resolve(ROOT, folder);
    const { name, version, license } = JSON.parse(readFileSync(join(path, "package.json"), "utf8")) as Record<
      string,
      string
    >;
    const file = readdirSync(path).find((entry) => /^licen[cs]e/i.test(entry));
    return `== ${name} ${version}\n\n${file ? readFileSync(join(path, file), "utf8") : `Licence: ${license}\n`}`;
  });
  const nodeLicence = ["../LICENSE", "../share/doc/node/LICENSE", "../share/doc/nodejs/copyright"]
    .map((path) => join(dirname(node), path))
    .find(existsSync);
  const nodeText = nodeLicence
    ? readFileSync(nodeLicence, "utf8")
    : "MIT and others: see LICENSE in Node's distribution.\n";
  return [...sections, `== Node.js\n\n${nodeText}`].join("\n");
}
