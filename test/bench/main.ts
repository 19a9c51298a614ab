// npm run bench. The figures go to standard output, and the progress to standard error.
import { availableParallelism, cpus, release, totalmem } from "node:os";
import { Argument, Command, InvalidArgumentError } from "commander";
import { alone } from "./alone.ts";
import { CONTENDERS, DAEMONSET } from "./contenders.ts";
import { fakeGrowth, growth } from "./growth.ts";
import { idle } from "./idle.ts";
import { measureInLab } from "./in-lab.ts";
import { leases } from "./leases.ts";
import { crowded, POWER_OFF_CONTENDERS, powerOff, withNetworkPod } from "./power-off.ts";
import { requests } from "./requests.ts";
import { Rig } from "./rig.ts";
import { soak } from "./soak.ts";
import { waits } from "./waits.ts";

const PARTS = {
  "power-off": powerOff,
  "250-pods": crowded,
  "network-pod": withNetworkPod,
  idle,
  requests,
  growth,
  "fake-growth": fakeGrowth,
  soak,
  waits,
  alone,
  leases,
};

const wholeNumber = (least, most) => (text) => {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
};

function contenderList(text) {
  const names = [...new Set(text.split(","))];
  if (names.every((name) => CONTENDERS.includes(name))) return names;
  throw new InvalidArgumentError(`Give some of ${CONTENDERS.join(",")}.`);
}

const command = new Command("npm run bench --")
  .description("Measures the installed agent on a lab node, beside the kubelet's built-in graceful shutdown.")
  .addArgument(
    new Argument("[part...]", "what to measure")
      .choices([...Object.keys(PARTS), "all"])
      .default(["power-off"], "power-off"),
  )
  .option("--rounds <count>", "power-offs for each contender or size, or nodes in idle", wholeNumber(1, 100), 5)
  .option("--pods <count>", "replicas in power-off, requests and idle", wholeNumber(1, 250), 110)
  .option(
    "--quiet-seconds <count>",
    "in idle; a multiple of a watch's 85, and from 1020 with the checks",
    wholeNumber(85, 86_400),
    1020,
  )
  .option("--drills <count>", "in soak", wholeNumber(5, 1000), 100)
  .option("--contenders <names>", `in the parts that compare them: some of ${CONTENDERS.join(",")}`, contenderList)
  .showHelpAfterError()
  .parse();

async function describeMachine({ node }) {
  const { kubeletVersion, containerRuntimeVersion, osImage } = (await node.object()).status.nodeInfo;
  return (
    `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Linux ${release()}\n` +
    `${osImage}, kubelet ${kubeletVersion}, ${containerRuntimeVersion}, Node ${process.version}`
  );
}

const [names] = command.processedArgs;
const parts = names.includes("all") ? Object.keys(PARTS) : names;
const contenders = command.opts().contenders ?? (parts.includes("power-off") ? POWER_OFF_CONTENDERS : []);

async function measure() {
  const rig = await Rig.start();
  console.log(await describeMachine(rig));
  for (const name of parts) await PARTS[name](rig, command.opts());
}

await measureInLab(import.meta.url, measure, { withChart: contenders.includes(DAEMONSET) });
