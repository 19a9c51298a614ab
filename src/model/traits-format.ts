import * as z from "zod";
import type { Traits } from "../plan/traits.ts";

export const traits: z.ZodType<Traits> = z.object({
  ports: z.array(z.number()),
  privileged: z.boolean(),
  capabilities: z.array(z.string()),
});
