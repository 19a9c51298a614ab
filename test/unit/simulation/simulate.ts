import { budgetMs } from "../../../src/plan/budget.ts";
import { beginDrill } from "./drill-script.ts";
import { unfinishedReturn } from "./outcome.ts";
import { TRIGGER_MS } from "./scenario.ts";
import { SimNode } from "./sim-node.ts";
import { exit } from "./sim-pod.ts";

/** The API stays as it was for this long after the last event or the boot, and then comes back. */
const OUTAGE_TAIL_MS = 10_000;
const RETURN_PATIENCE_MS = 400_000;
const DRILL_PATIENCE_MS = 400_000;
const RESTORE_TO_CANCEL_MS = 8000;

/** Plays a scenario to its end, and returns the node. `sabotage` maps the agent's ports to those that replace them. */
export function simulate(scenario, sabotage?) {
  return seeded(scenario.jitterSeed, async () => {
    const node = new SimNode(scenario, sabotage);
    await play(node);
    return node;
  });
}

/** Makes the jitter of the agent's retries repeatable. */
export async function seeded(jitterSeed, run) {
  const [random, { stackTraceLimit }] = [Math.random, Error];
  let state = jitterSeed;
  Math.random = () => (state = (state * 48_271) % (2 ** 31 - 1)) / 2 ** 31;
  // Every abort makes an exception, and their stacks would take much of the run time.
  Error.stackTraceLimit = 0;
  try {
    return await run();
  } finally {
    Math.random = random;
    Error.stackTraceLimit = stackTraceLimit;
  }
}

async function play(node) {
  const { clock, referee, scenario } = node;
  let lastEventMs = 0;
  const at = (offsetMs, act) => {
    if (offsetMs === undefined) return;
    lastEventMs = Math.max(lastEventMs, TRIGGER_MS + offsetMs);
    void clock.sleep(TRIGGER_MS + offsetMs - clock.nowMs()).then(act);
  };
  scenario.pods.forEach((spec, index) => schedulePod(node, at, spec, `pod${index}`));
  node.disk.pods = node.pods.flatMap(({ spec, object }) => (spec.uncached ? [] : object));
  if (scenario.kubeletFault === "stoppedByAdmin") node.kubelet.runs = false;
  scheduleHost(node, at);
  if (scenario.drill) scheduleDrill(node, at);
  else scheduleShutdown(node, at);
  void node.cluster.run();
  node.startAgent();

  await clock.advance(lastEventMs + 4000);
  const goesOn = () => referee.drill.hasNode || clock.nowMs() < lastEventMs + 4000;
  await advanceWhile(clock, goesOn, DRILL_PATIENCE_MS);
  node.require(!referee.drill.hasNode, 4, "the drill never ends");
  node.dropCues();
  await rebootIfDue(node);
  for (const afterMs of scenario.rebootsAgainAfterMs ?? []) {
    await clock.advance(afterMs);
    if (!node.process.agent.isReturned) node.saw("a reboot in mid-return");
    node.announce(true);
    await clock.advance(100);
    await rebootIfDue(node);
  }
  await clock.advance(OUTAGE_TAIL_MS);

  node.setApiMode("up");
  await advanceWhile(clock, () => !node.process.alive, RETURN_PATIENCE_MS);
  const unfinished = () => unfinishedReturn(node, kubeletShouldRun(node));
  await advanceWhile(clock, () => unfinished().length + node.cluster.missing().length > 0, RETURN_PATIENCE_MS);
  await clock.advance(3000);
  for (const problem of unfinished()) node.require(false, 7, `${problem} after the return`);
  for (const problem of node.cluster.missing()) node.require(false, 8, `${problem}, and would without the agent`);
  node.cluster.noteWhatCameBack();
  node.process.alive = false;
}

async function rebootIfDue(node) {
  const { clock, referee } = node;
  const holdsHost = () => (node.systemStopping ? node.process.alive : node.preparing && !referee.shutdown?.released);
  await advanceWhile(clock, holdsHost, 2 * budgetMs(node.settings));
  node.require(!holdsHost(), 4, "the host is never let go");
  if (node.preparing || node.systemStopping) node.reboot();
}

/** Undefined if either will do: a restore starts an admin's kubelet too, unless the agent dies first. */
function kubeletShouldRun({ scenario, boots }) {
  if (scenario.kubeletFault !== "stoppedByAdmin" || boots > 1) return true;
  const interruptions = [scenario.interruption, ...(scenario.drill?.mishaps ?? [])];
  return interruptions.some((interruption) => interruption?.kind === "restore") ? undefined : false;
}

export async function advanceWhile(clock, condition, patienceMs) {
  const endMs = clock.nowMs() + patienceMs;
  while (condition() && clock.nowMs() < endMs) await clock.advance(1000);
}

function schedulePod(node, at, spec, name) {
  const arrive = () => {
    const pod = node.bind(spec, name, name);
    if (pod.owner === "Job") at(spec.jobEndsAtMs, () => finishJob(node, pod));
    if (!pod.isStatic) at(spec.deletedAtMs, () => deletePod(node, pod));
  };
  if (spec.arrivesAtMs === undefined) arrive();
  else at(spec.arrivesAtMs, arrive);
}

function finishJob(node, pod) {
  const main = pod.latest("main");
  if (main?.state !== "running" || main.exiting) return;
  node.note(`${pod.uid} finishes by itself`);
  exit(main, 0);
  node.kubelet.sync();
}

function deletePod(node, pod) {
  if (!pod.object) return;
  node.note(`someone deletes ${pod.uid}`);
  if (pod.owner === "StatefulSet" || pod.object.terminal) node.removeObject(pod);
  else node.updateObject(pod, { deleting: true });
  if (pod.owner === "StatefulSet") node.bind(pod.spec, pod.name, `${pod.uid}-successor`);
  node.kubelet.sync();
}

function scheduleHost(node, at) {
  const { crashesAtMs, restartsAtMs, apiChanges } = node.scenario;
  for (const { atMs, mode } of apiChanges) at(atMs, () => node.setApiMode(mode));
  for (const atMs of crashesAtMs) at(atMs, () => node.killAgent());
  for (const atMs of restartsAtMs) at(atMs, () => restartAgent(node));
}

function scheduleDrill(node, at) {
  const { mishaps, shutdownCue } = node.scenario.drill;
  const onCue = ({ after, ms }, schedule) =>
    node.when(after, () => {
      const cueMs = node.clock.nowMs() - TRIGGER_MS + ms;
      schedule((offsetMs, act) => at(cueMs + offsetMs, act));
    });
  let drill;
  let conductingProcess;
  const acts = {
    cancel: () => {
      node.note("the drill is cancelled");
      if (node.referee.shutdown && drill?.wasDisplaced) node.saw("a late cancel of a drill");
      node.referee.drill.callOff("a cancel");
      if (conductingProcess.alive) drill?.cancel();
    },
    // One that overrules a real shutdown is among the interruptions.
    restore: () => node.preparing || restore(node),
    stop: () => restartAgent(node),
    crash: () => node.killAgent(),
    "power cut": () => cutPower(node),
  };
  for (const { kind, cue } of mishaps) onCue(cue, (after) => after(0, () => (acts[kind](), node.reach("mishap"))));
  onCue(shutdownCue, (after) => scheduleShutdown(node, after));
  at(0, () => {
    conductingProcess = node.process;
    drill = beginDrill(node);
    node.reach("start");
  });
}

function cutPower(node) {
  if (node.preparing || node.systemStopping || node.referee.shutdowns > 0) return;
  if (node.referee.drill.hasNode) node.saw("a power cut in mid-drill");
  node.reboot();
}

function scheduleShutdown(node, at) {
  const { trigger, interruption } = node.scenario;
  at(0, () => {
    if (trigger === "logind") node.announce(true);
    if (trigger === "bypass") bypassLogind(node);
    if (trigger !== "none") node.reach("shutdown");
  });
  if (!interruption || trigger === "bypass") return;

  const { kind, atMs, announcedAgainAfterMs } = interruption;
  if (kind === "restore") at(atMs, () => restore(node));
  if (trigger === "none") return;
  const cancelMs = atMs + (kind === "restore" ? RESTORE_TO_CANCEL_MS : 0);
  at(cancelMs, () => node.announce(false));
  if (announcedAgainAfterMs === undefined) return;
  at(cancelMs + announcedAgainAfterMs, () => {
    node.saw("a second announcement");
    node.announce(true);
  });
}

function restartAgent(node) {
  if (!node.process.alive) return;
  node.note("the agent gets SIGTERM");
  if (node.scenario.trigger === "none") node.saw("a restart with no shutdown");
  // The agent first asks whether the system is stopping.
  void node.process.overBus(() => node.referee.drill.callOff("a stop"));
  node.process.terminate();
}

function bypassLogind(node) {
  node.note("the system is stopping");
  node.declare();
  node.systemStopping = true;
  if (node.process.alive) node.process.terminate();
}

function restore(node) {
  const { process, referee } = node;
  if (!process.alive) return;
  node.note("an operator asks for a restore");
  process.askedToRestore = true;
  const toldBefore = process.told;
  // The agent first asks whether the system is stopping.
  void process.overBus(() => {
    referee.drill.callOff("a restore");
    if (!process.told || toldBefore === false) return;
    if (referee.shutdown?.released === false) node.saw("a restore in mid-shutdown");
    referee.shutdownCalledOff();
  });
  process.agent.restore().catch((error) => node.note(`the restore failed: ${error.message}`));
}
