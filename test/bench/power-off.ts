/** A full node, powered off by the built-in feature and by the agent in turn, beside the floor. */
import { atMost, fixed, inTurn, medianOf, printTable, spreadOf, verdict } from "./figures.ts";
import { AGENT, BUILT_IN } from "./rig.ts";
import { floorRound, powerOffRound } from "./rounds.ts";

const FLOOR = "floor";

export async function powerOff(rig, { rounds, pods }) {
  const results = await inTurn([BUILT_IN, AGENT, FLOOR], rounds, (contender) =>
    contender === FLOOR ? floorRound(rig, pods) : powerOffRound(rig, contender, pods),
  );
  printSideBySide(results, pods);
  printFloor(results);
  printProfiles(results);
}

function printSideBySide({ [BUILT_IN]: builtIn, [AGENT]: agent }, pods) {
  const count = (title, field) => [title, spreadOf(builtIn, field, 0), spreadOf(agent, field, 0), ""];
  const time = (title, field, limit?) => {
    const ratio = medianOf(agent, field) / medianOf(builtIn, field);
    const target = limit ? atMost(ratio, limit) : "";
    return [`Signal to ${title}, s`, spreadOf(builtIn, field), spreadOf(agent, field), fixed(ratio), target];
  };
  const memory = (title, field, limit) => {
    const worst = Math.max(...agent.map((round) => round[field]));
    return [`Agent's RSS ${title}, MiB`, "", spreadOf(agent, field, 1), "", atMost(worst, limit)];
  };
  const isComplete = agent.every(({ statuses }) => statuses === pods);
  printTable(
    [`${pods} replicas`, BUILT_IN, AGENT, "ratio", "target"],
    [
      [...count("Pods with a final status", "statuses"), verdict(isComplete, "all, in every round")],
      count("Pods withdrawn before their SIGTERM", "withdrawnFirst"),
      time("the first withdrawal", "firstWithdrawal"),
      time("the first SIGTERM", "firstSigterm", 1.5),
      time("the last SIGTERM", "lastSigterm"),
      time("the last final status", "lastStatus", 0.6),
      time("power-off", "off", 0.9),
      memory("idle", "idleMib", 85),
      memory("at the peak", "peakMib", 110),
    ],
  );
}

function printFloor({ [BUILT_IN]: builtIn, [AGENT]: agent, [FLOOR]: floor }) {
  const row = (title, field, theirField) => [
    title,
    spreadOf(floor, field),
    ...[agent, builtIn].map((rounds) => fixed(medianOf(rounds, theirField) / medianOf(floor, field))),
  ];
  printTable(
    ["Bare StopContainer calls", "s", "agent to floor", "built-in to floor"],
    [row("All returned, against the last status", "stopped", "lastStatus"), row("Then powered off", "off", "off")],
  );
}

function printProfiles(results) {
  const profiles = Object.values(results).map((rounds) => rounds.map(({ profile }) => profile ?? {}));
  printTable(
    ["CPU seconds until the lock is released", ...Object.keys(results)],
    Object.keys(results[FLOOR][0].profile).map((user) => [
      user,
      ...profiles.map((rounds) => fixed(medianOf(rounds, user), 1)),
    ]),
  );
}
