import type { CommonOptions } from "./options.ts";

export function plan(_options: CommonOptions): Promise<never> {
  throw new Error("plan is not built yet");
}
