import type { CommonOptions } from "./options.ts";

export function doctor(_options: CommonOptions): Promise<never> {
  throw new Error("doctor is not built yet");
}
