import { childAbort } from "../base/abort.ts";
import { describeError } from "../base/errors.ts";
import type { Finding } from "../model/finding.ts";
import { skip, Skipped, type Verdict, warn, within } from "./check.ts";
import { checkApi } from "./checks/api.ts";
import { checkApiRoute } from "./checks/api-route.ts";
import { checkApcupsd } from "./checks/apcupsd.ts";
import { checkBarePods } from "./checks/bare-pods.ts";
import { checkBattery } from "./checks/battery.ts";
import { checkBlockLocks } from "./checks/block-locks.ts";
import { checkBlockVolumes } from "./checks/block-volumes.ts";
import { checkBudgets } from "./checks/budgets.ts";
import { checkBuiltIn } from "./checks/built-in.ts";
import { checkBypass } from "./checks/bypass.ts";
import { checkConfig } from "./checks/config.ts";
import { checkCredentials } from "./checks/credentials.ts";
import { checkDistribution } from "./checks/distribution.ts";
import { checkGrace } from "./checks/grace.ts";
import { checkHooks } from "./checks/hooks.ts";
import { checkHost } from "./checks/host.ts";
import { checkKured } from "./checks/kured.ts";
import { checkLock } from "./checks/lock.ts";
import { checkLogindLimit } from "./checks/logind-limit.ts";
import { checkNotify } from "./checks/notify.ts";
import { checkNut } from "./checks/nut.ts";
import { checkPermissions } from "./checks/permissions.ts";
import { checkReaderRole } from "./checks/reader-role.ts";
import { checkReturn } from "./checks/return.ts";
import { checkRuntime } from "./checks/runtime.ts";
import { checkStaleMarks } from "./checks/stale-marks.ts";
import { checkUnattendedUpgrades } from "./checks/unattended-upgrades.ts";
import { checkUpsOrder } from "./checks/ups-order.ts";
import { checkWebhooks } from "./checks/webhooks.ts";
import { ANSWER_DEADLINE_MS, type Check, gatherEvidence } from "./evidence.ts";
import type { Probes } from "./probes.ts";

export const CHECK_DEADLINE_MS = 4 * ANSWER_DEADLINE_MS;

/** By id, in the order in which they are shown. */
export const CHECKS: Readonly<Record<string, Check>> = {
  host: checkHost,
  config: checkConfig,
  hooks: checkHooks,
  notify: checkNotify,
  lock: checkLock,
  "logind-limit": checkLogindLimit,
  "block-locks": checkBlockLocks,
  "built-in": checkBuiltIn,
  bypass: checkBypass,
  kured: checkKured,
  "unattended-upgrades": checkUnattendedUpgrades,
  nut: checkNut,
  apcupsd: checkApcupsd,
  battery: checkBattery,
  "ups-order": checkUpsOrder,
  credentials: checkCredentials,
  api: checkApi,
  permissions: checkPermissions,
  "reader-role": checkReaderRole,
  budgets: checkBudgets,
  "api-route": checkApiRoute,
  runtime: checkRuntime,
  grace: checkGrace,
  "bare-pods": checkBarePods,
  "block-volumes": checkBlockVolumes,
  webhooks: checkWebhooks,
  return: checkReturn,
  "stale-marks": checkStaleMarks,
  distribution: checkDistribution,
};

/** Runs the checks side by side, and gives a finding for each within the deadline. Never rejects. */
export async function examine(probes: Probes, checks = CHECKS, stop?: AbortSignal): Promise<Finding[]> {
  const scope = stop ? childAbort(stop) : childAbort();
  const evidence = gatherEvidence(probes, scope.signal);
  const run = async (check: Check): Promise<Verdict> => within(probes.clock, CHECK_DEADLINE_MS, check(evidence));
  const findings = await Promise.all(
    Object.entries(checks).map(async ([id, check]) => ({ id, ...(await run(check).catch(unfinished)) })),
  );
  scope.abort();
  return findings;
}

const UNFINISHED = "The check did not finish";

export function isUnfinished({ message }: Finding): boolean {
  return message.startsWith(UNFINISHED);
}

function unfinished(error: unknown): Verdict {
  if (error instanceof Skipped) return skip(error.message);
  return warn(
    `${UNFINISHED}: ${describeError(error)}.`,
    "Fix that, and whatever the other checks report. Then run doctor again.",
  );
}
