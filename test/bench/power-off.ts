/** A full node, powered off by each contender in turn. */
import { AGENT, BUILT_IN, DAEMONSET, FLOOR, isAgent } from "./contenders.ts";
import { atMost, fixed, inTurn, medianOf, printFigures, printTable, ratioOf, verdict } from "./figures.ts";
import { floorRound, networkPodRound, powerOffRound } from "./rounds.ts";

export const POWER_OFF_CONTENDERS = [BUILT_IN, AGENT, DAEMONSET, FLOOR];
const CROWDED_PODS = 250;

const FIGURES = [
  ["Pods with a final status", "statuses", 0],
  ["Pods withdrawn before their SIGTERM", "withdrawnFirst", 0],
  ["Signal to the first withdrawal, s", "firstWithdrawal"],
  ["Signal to the first SIGTERM, s", "firstSigterm"],
  ["Signal to the last SIGTERM, s", "lastSigterm"],
  ["Signal to the last final status, s", "lastStatus"],
  ["Signal to the lock's release, s", "unlocked"],
  ["Signal to power-off, s", "off"],
  ["Until all bare StopContainer calls return, s", "stopped"],
  ["Agent's RSS before, MiB", "idleMib", 1],
  ["Agent's RSS at the peak, MiB", "peakMib", 1],
];
const TITLES = { lastStatus: "Last status", unlocked: "Lock's release", off: "Power-off" };

const upTo = (limit) => (ratio) => atMost(ratio, limit);
const withinATenth = (ratio) => verdict(ratio >= 0.9 && ratio <= 1.1, "within a tenth");

export function powerOff(rig, { rounds, pods, contenders = POWER_OFF_CONTENDERS }) {
  return compare(rig, { rounds, pods, contenders }, [
    ["lastStatus", AGENT, BUILT_IN, upTo(0.55)],
    ["unlocked", AGENT, BUILT_IN],
    ["off", AGENT, BUILT_IN, upTo(0.75)],
    ["lastStatus", AGENT, FLOOR, upTo(1.3)],
    ["lastStatus", BUILT_IN, FLOOR],
    ["lastStatus", DAEMONSET, AGENT, withinATenth],
    ["off", DAEMONSET, AGENT, withinATenth],
  ]);
}

export function crowded(rig, { rounds, contenders = [BUILT_IN, AGENT] }) {
  return compare(rig, { rounds, pods: CROWDED_PODS, contenders }, [
    ["lastStatus", AGENT, BUILT_IN],
    ["unlocked", AGENT, BUILT_IN],
    ["off", AGENT, BUILT_IN, upTo(0.9)],
    ["lastStatus", AGENT, FLOOR],
  ]);
}

export function withNetworkPod(rig, { rounds, pods, contenders = [BUILT_IN, AGENT] }) {
  return compare(rig, { rounds, pods, contenders, round: networkPodRound }, [
    ["lastStatus", AGENT, BUILT_IN],
    ["off", AGENT, BUILT_IN],
  ]);
}

async function compare(rig, { rounds, pods, contenders, round = powerOffRound }, ratios) {
  const results = await inTurn(contenders, rounds, (contender) =>
    contender === FLOOR ? floorRound(rig, pods) : round(rig, contender, pods),
  );
  printFigures(`${pods} replicas`, results, FIGURES);
  printTargets(results, pods, ratios);
  printProfiles(results);
}

/** Leaves out the ratios of contenders that did not run. */
function printTargets(results, pods, ratios) {
  const statusRow = ([contender, rounds]) => {
    const counts = rounds.map(({ statuses }) => statuses);
    const isComplete = counts.every((count) => count === pods);
    return [`Final statuses, ${contender}`, counts.join(", "), verdict(isComplete, `${pods} in every round`)];
  };
  const ratioRow = ([field, ours, theirs, judge = (_ratio) => ""]) => {
    const { ratio, text } = ratioOf(results[ours], results[theirs], field, theirs === FLOOR ? "stopped" : field);
    return [`${TITLES[field]}, ${ours} to ${theirs}`, text, judge(ratio)];
  };
  const agents = Object.entries(results).filter(([contender]) => isAgent(contender));
  printTable(
    ["Ratio of the medians (range of the rounds' ratios)", "measured", "target"],
    [...agents.map(statusRow), ...ratios.filter(([, ours, theirs]) => results[ours] && results[theirs]).map(ratioRow)],
  );
}

function printProfiles(results) {
  const profiles = Object.values(results).map((rounds) => rounds.map(({ profile }) => profile ?? {}));
  const users = new Set(profiles.flat().flatMap(Object.keys));
  printTable(
    ["CPU seconds until the lock is released", ...Object.keys(results)],
    [...users].map((user) => [user, ...profiles.map((rounds) => fixed(medianOf(rounds, user), 1))]),
  );
}
