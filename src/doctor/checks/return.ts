import { fail, pass, skip } from "../check.ts";
import type { Check } from "../evidence.ts";

export const checkReturn: Check = async ({ probes: { agent } }) => {
  const troubles = await agent.troubles();
  if (!troubles) return skip("No running agent says how its last return went.");
  const { stuckReturn, isReturning } = troubles;
  if (stuckReturn) {
    const { step, answer, fix } = stuckReturn;
    return fail(`The return to service is stuck: the agent cannot ${step}. The last answer: ${answer}.`, fix);
  }
  return isReturning
    ? skip("A shutdown, a drill or the return from one is under way.")
    : pass("No return to service is stuck.");
};
