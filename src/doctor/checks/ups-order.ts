/** NUT's secondaries log out as their shutdown begins, so their primary cannot tell when they are done. */
import type { PeerLease } from "../../model/leases.ts";
import { joinMs } from "../../plan/whole-cluster.ts";
import { printable } from "../../text/printable.ts";
import { seconds } from "../../text/words.ts";
import { needs, pass, toPaste, type Verdict, warn } from "../check.ts";
import type { Check, Evidence } from "../evidence.ts";
import { HALT_MS, type Supply } from "../ups/chain.ts";
import { APCUPSD_FILE, type NutSetup } from "../ups/setup.ts";

/** That of most of NUT's drivers. */
const USUAL_OFF_DELAY_MS = 20_000;

interface Case {
  readonly setup: NutSetup;
  readonly supply: Supply;
  readonly windowMs: number;
  readonly isCluster: boolean;
  /** From the primary's halt to the cut, and a clause that says so. */
  readonly offDelayMs: number;
  readonly cut: string;
  /** Undefined if they cannot be read. */
  readonly peers: readonly PeerLease[] | undefined;
}

export const checkUpsOrder: Check = async (evidence) => {
  const { chain, windowMs } = await evidence.powerCut();
  if (chain.daemon === "apcupsd") return judgeKillDelay(chain.setup.killDelayMs, windowMs + HALT_MS);

  const peers = (await evidence.peerLeases().catch(() => undefined))?.leases;
  const isCluster = chain.declared?.cluster === true;
  const verdicts = chain.supplies.map(async (supply) => {
    const { readings } = supply;
    const known = readings instanceof Error ? await needs("battery", Promise.reject(readings)) : readings.offDelayMs;
    const offDelayMs = known ?? USUAL_OFF_DELAY_MS;
    const cut = `${known === undefined ? "most UPSes cut" : "the UPS cuts"} the power ${seconds(offDelayMs)} after its primary has halted`;
    const facts = { setup: chain.setup, supply, windowMs, isCluster, offDelayMs, cut, peers };
    return supply.isPrimary ? judgePrimary(facts, evidence) : judgeSecondary(facts);
  });
  return (await Promise.all(verdicts)).reduce((worst, verdict) => (worst.result === "pass" ? verdict : worst));
};

async function judgePrimary(facts: Case, { probes }: Evidence): Promise<Verdict> {
  const { supply, windowMs, isCluster, offDelayMs, cut, peers } = facts;
  // A secondary that is off just now is not logged in, so no other node may be known either.
  const clients = await probes.upsc("-c", supply.name).catch(() => undefined);
  if (clients !== undefined && clients.trim().split("\n").length <= 1 && !peers?.length)
    return pass("This node is the UPS's primary, and has no secondary.");

  // One that loses the API while the others stop their network pods lets go then.
  const { network: networkMs, static: staticMs, etcd: etcdMs } = probes.settings.tierPeriodsMs;
  const neededMs = (isCluster ? Math.min(windowMs, networkMs + staticMs + etcdMs) : windowMs) + HALT_MS;
  const state = isCluster
    ? `This node is the UPS's primary, and stays up until the others stop their network or static pods. They then need up to ${seconds(neededMs)}`
    : `This node is the UPS's primary. Without --cluster it does not stay up for the other nodes, which need up to ${seconds(neededMs)}`;
  if (offDelayMs < neededMs) return warn(`${state}, but ${cut}.`, ...longerOffDelay(windowMs + HALT_MS));
  return judgeSkew(facts) ?? pass(`${state}, and ${cut}.`);
}

function judgeSecondary(facts: Case): Verdict {
  const { setup, supply, windowMs, offDelayMs, cut, peers = [] } = facts;
  const neededMs = windowMs + HALT_MS;
  const state = `This node needs up to ${seconds(neededMs)} to go down`;
  const server = firstLabel(supply.name.split("@")[1] ?? "");
  const primary = peers.find(({ node }) => firstLabel(node) === server);
  if (primary)
    return judgeSkew(facts) ?? pass(`The UPS's server is the node ${printable(primary.node)}. Run doctor there too.`);
  if (offDelayMs >= neededMs) return pass(`${state}, and ${cut}.`);
  const wholeSeconds = Math.ceil(neededMs / 1000);
  if (setup.staysLoggedInMs >= windowMs) {
    return pass(
      `${state}, and SHUTDOWNEXIT keeps it logged in. That works only with NUT 2.8.5 or later here, and HOSTSYNC ${wholeSeconds} on a primary outside the cluster.`,
    );
  }
  return warn(
    `${state}, but ${cut}. A primary outside the cluster does not wait for it.`,
    ...longerOffDelay(neededMs),
    `If the primary is a node of this cluster, write its node name after the @ at ${setup.file}:${supply.line}, and run doctor there instead.`,
    `A primary outside the cluster can also wait by itself, with FINALDELAY ${wholeSeconds} in its upsmon.conf. doctor cannot see that.`,
  );
}

/** A primary that begins after the others have stopped waiting counts as staying in service. */
function judgeSkew({ setup, windowMs, isCluster }: Case): Verdict | undefined {
  const { file, pollMs, finalDelayMs, hostSyncMs, staysLoggedInMs } = setup;
  // The first secondary begins after its FINALDELAY. The primary waits for the last to log out, and then has its own.
  const lateMs = Math.min(hostSyncMs, pollMs + finalDelayMs + staysLoggedInMs);
  if (!isCluster || lateMs <= joinMs(windowMs)) return undefined;
  return warn(
    `The primary can begin ${seconds(lateMs)} after the other nodes, which wait only ${seconds(joinMs(windowMs))} for it. They would then take it for a node that stays up, and end their pods for good instead of keeping them for the next boot.`,
    `In ${file} on every node, ${staysLoggedInMs > 0 ? "remove SHUTDOWNEXIT and " : ""}set these, and restart nut-monitor:`,
    toPaste("POLLFREQALERT 1", "FINALDELAY 0"),
  );
}

/** An address stays whole. */
function firstLabel(host: string): string | undefined {
  const name = host.replace(/:\d+$/, "").toLowerCase();
  return /^[\d.]+$/.test(name) ? name : name.split(".")[0];
}

/** In whole minutes, to which some UPSes round down. */
function longerOffDelay(neededMs: number): string[] {
  const offDelay = Math.ceil(neededMs / 60_000) * 60;
  return [
    "Have the UPS wait longer. Add this to its section of ups.conf on its server, and restart its driver. These are seconds; check that in the driver's manual page:",
    toPaste(`offdelay = ${offDelay}`, `ondelay = ${offDelay + 60}`),
  ];
}

function judgeKillDelay(killDelayMs: number, neededMs: number): Verdict {
  if (killDelayMs > 0 && killDelayMs < neededMs) {
    return warn(
      `With its KILLDELAY, apcupsd cuts the power ${seconds(killDelayMs)} into a shutdown that takes up to ${seconds(neededMs)}.`,
      `Set this in ${APCUPSD_FILE}, and restart apcupsd:`,
      toPaste("KILLDELAY 0"),
    );
  }
  return pass(
    `apcupsd cuts no power before this node is down. Where the UPS's cable is on a host outside the cluster, the UPS's own delay must be at least ${seconds(neededMs)}.`,
  );
}
