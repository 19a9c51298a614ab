import type { CommonOptions } from "./options.ts";

export function nodes(_options: CommonOptions): Promise<never> {
  throw new Error("nodes is not built yet");
}
