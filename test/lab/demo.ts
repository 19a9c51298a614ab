import { fileURLToPath } from "node:url";
import { runInLab } from "./enter.ts";
import { describeMissing, missingPrerequisites } from "./prerequisites.ts";

const missing = await missingPrerequisites();
if (missing.length > 0) {
  console.error(describeMissing(missing));
  process.exit(1);
}
const script = fileURLToPath(new URL("demo-story.ts", import.meta.url));
const status = await runInLab([process.execPath, "--import", "tsx", script], (text) => console.log(`==> ${text}`));
console.log("\n==> The cluster is gone; nothing is left running");
process.exit(status);
