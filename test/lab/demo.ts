// npm run demo [-- power-cut]
import { step } from "./demo-output.ts";
import { runInLab } from "./enter.ts";

const asked = process.argv.slice(2).join(" ");
if (!["", "power-cut"].includes(asked)) {
  console.error(
    `There is no demo ${JSON.stringify(asked)}. Use "npm run demo" for one node, or "npm run demo -- power-cut" for three.`,
  );
  process.exit(2);
}
const status = await runInLab(new URL(`demo-${asked || "one-node"}.ts`, import.meta.url), step);
if (status === 0) console.log("\n==> The cluster is gone; nothing is left running");
process.exit(status);
