import { runInLab } from "./enter.ts";

const status = await runInLab(new URL("demo-story.ts", import.meta.url), (text) => console.log(`==> ${text}`));
if (status === 0) console.log("\n==> The cluster is gone; nothing is left running");
process.exit(status);
