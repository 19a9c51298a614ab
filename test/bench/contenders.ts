/** The ways in which the rig's node can be shut down. */
export const BUILT_IN = "built-in";
/** The package's unit, with only the kubelet's rights. */
export const AGENT = "unit";
export const WITH_READER = "unit+reader";
export const DAEMONSET = "daemonset";
/** Nothing holds the lock, and the benchmark stops the containers itself. */
export const FLOOR = "floor";

export const CONTENDERS = [BUILT_IN, AGENT, WITH_READER, DAEMONSET, FLOOR];

export const isUnit = (contender) => [AGENT, WITH_READER].includes(contender);
export const isAgent = (contender) => isUnit(contender) || contender === DAEMONSET;
