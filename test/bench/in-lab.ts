import { runInLab } from "../lab/enter.ts";

/** Starts the calling script again inside a lab, with the same arguments, and there runs `measure`. Never returns. */
export async function measureInLab(scriptUrl, measure, { withChart = false } = {}) {
  if (process.env.KSA_LAB) {
    await measure();
    process.exit(0);
  }
  process.exit(await runInLab(scriptUrl, console.error, { args: process.argv.slice(2), withChart }));
}
