import { relative } from "node:path";
import { BaseSequencer } from "vitest/node";
import { USUAL_SECONDS } from "./usual-seconds.ts";

/** A real-node file that the table lacks may be the slowest of all. */
const secondsOf = (file) => USUAL_SECONDS[file] ?? (file.startsWith("test/e2e/") ? Number.MAX_SAFE_INTEGER : 0);

/** So that no worker is left with a long file when the others have finished. */
export class SlowestFirst extends BaseSequencer {
  async sort(specifications) {
    const seconds = ({ moduleId }) => secondsOf(relative(this.ctx.config.root, moduleId));
    return specifications.toSorted((a, b) => seconds(b) - seconds(a));
  }
}
