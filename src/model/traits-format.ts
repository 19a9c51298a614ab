import * as z from "zod";
import { MOUNT_MODES, type Traits } from "../plan/traits.ts";

export const traits: z.ZodType<Traits> = z.object({
  ports: z.array(z.number()),
  privileged: z.boolean(),
  capabilities: z.array(z.string()),
  images: z.array(z.string()).optional(),
  mounts: z.array(z.object({ path: z.string(), mode: z.enum(MOUNT_MODES) })).optional(),
  volumeServers: z.array(z.string()).optional(),
});
