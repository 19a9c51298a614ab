import { join } from "node:path";
import { parseArgs } from "node:util";
import { ROOT } from "../packaging/bundle.ts";
import { buildDeb } from "../packaging/deb/build-deb.ts";

try {
  const { values } = parseArgs({ options: { node: { type: "string" } } });
  console.log(await buildDeb({ outDir: join(ROOT, "dist"), node: values.node }));
} catch (error) {
  console.error(`${(error as Error).message}\nusage: npm run package:deb [-- --node PATH]`);
  process.exitCode = 2;
}
