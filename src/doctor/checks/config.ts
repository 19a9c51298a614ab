import { fail, pass, toPaste } from "../check.ts";
import type { Check } from "../evidence.ts";
import { AGENT, RELOAD } from "../remedies.ts";

export const checkConfig: Check = async ({ probes: { configFault, agent, pod } }) => {
  const agentsFault = (await agent.troubles())?.configFault;
  const fault = configFault ?? agentsFault;
  if (fault === undefined) return pass("The configuration is valid.");
  const message =
    configFault === undefined
      ? `The agent runs with its last good settings, because the configuration was wrong when it last read it: ${fault}.`
      : `The configuration is wrong, so the agent and these checks go by the last good settings: ${fault}.`;
  if (pod)
    return fail(
      message,
      "Correct config in the chart's values, and run helm upgrade. Or undo the last upgrade with helm rollback.",
    );
  return fail(
    message,
    "Correct the file, then check it and reload the agent, which stops no pod:",
    toPaste(`${AGENT} config check`, RELOAD),
  );
};
