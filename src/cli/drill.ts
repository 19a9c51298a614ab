import type { CommonOptions } from "./options.ts";

export function drill(_options: CommonOptions): Promise<never> {
  throw new Error("drill is not built yet");
}
