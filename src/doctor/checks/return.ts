import { fail, pass, skip } from "../check.ts";
import type { Check } from "../evidence.ts";

export const checkReturn: Check = async ({ probes: { agent } }) => {
  const troubles = await agent.troubles();
  if (!troubles)
    return skip("The agent does not answer, so doctor cannot ask whether it has put the node back in service.");
  const { stuckReturn, isReturning } = troubles;
  if (stuckReturn) {
    const { step, answer, fix } = stuckReturn;
    return fail(
      `The node is not back in service: the agent cannot ${step}. Its last try got this answer: ${answer}.`,
      fix,
    );
  }
  return isReturning
    ? skip("A shutdown or a drill is under way, or the agent is putting the node back in service.")
    : pass("The agent has nothing left to undo from a shutdown or a drill.");
};
