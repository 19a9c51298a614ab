import type { CommonOptions } from "./options.ts";

export function report(_subject: string | undefined, _options: CommonOptions): Promise<never> {
  throw new Error("report is not built yet");
}
