import { join } from "node:path";
import { bundle, ROOT } from "../packaging/bundle.ts";

await bundle(join(ROOT, "dist/app"));
