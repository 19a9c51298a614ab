import { Agent } from "../agent/agent.ts";
import { endsWithin } from "../base/clock.ts";
import { describeError, warnOf } from "../base/errors.ts";
import { CONTROL_SOCKET } from "../base/paths.ts";
import { fieldsOf, numberOf } from "../base/untrusted.ts";
import { Idleness } from "../doctor/idleness.ts";
import { keepChecking } from "../doctor/periodic.ts";
import type { AgentTroubles } from "../doctor/probes.ts";
import { DrillConductor } from "../drill/conductor.ts";
import { readOrder } from "../drill/order.ts";
import { StatusPublisher } from "../fleet/publisher.ts";
import { accessHost } from "../host/access.ts";
import { serveCommands } from "../host/control.ts";
import type { HostFacts } from "../host/detect.ts";
import { findKubelet } from "../host/find-kubelet.ts";
import { type KubeletWatch, untilKubeletMoves } from "../host/kubelet-moves.ts";
import { LogindView, mayBeScheduled } from "../host/logind.ts";
import { untilDisplaced } from "../host/node-claim.ts";
import { KubeDisruptions } from "../kube/disruptions.ts";
import { type AgentStatus, describeStatus, type ScheduledShutdown, troublesOf } from "../model/status.ts";
import type { Watcher } from "../model/watcher.ts";
import type { HostPorts } from "./assemble.ts";
import { BootHistory } from "./boot-history.ts";
import { ClusterWarnings } from "./cluster-warnings.ts";
import type { Metrics } from "./metrics.ts";
import { notifierOnHost } from "./notices.ts";
import { beginReloadable } from "./reload.ts";
import { followSchedule } from "./schedule.ts";
import type { StartUp } from "./start-up.ts";
import { untilAbandoned } from "./succession.ts";

const LAST_SAVE_CAP_MS = 1000;

export interface Service extends StartUp {
  readonly ports: HostPorts;
  readonly host: HostFacts;
  readonly metrics: Metrics;
}

/**
 * Runs the agent until `stop`, with all that tells of it or asks things of it. None of that can hold a shutdown up.
 * `isAbandoned`: it is a deputy that has stopped because no pod is to come.
 */
export async function serve(service: Service): Promise<{ isAbandoned: boolean }> {
  const { ports, host, bus, systemd, configuration, footing, metrics, setStatus } = service;
  const { distribution } = host.installation;
  const role = ports.daemonSet?.role;
  const stop = service.stop.signal;
  const { api, clock, log, nodeApi, settings, site } = ports;
  // An observer leaves the node's object alone.
  const publisher = settings.observeOnly
    ? undefined
    : new StatusPublisher({ api, clock, log, ...site, version: site.agentVersion });

  const idleness = new Idleness(clock);
  const warnings = new ClusterWarnings(ports, stop);
  const notifier = notifierOnHost(ports, systemd, () => underWay());
  const watcher: Watcher = {
    begun: (record) => notifier.begun(record),
    ended: (report) => {
      publisher?.shutdownEnded(report);
      void warnings.postKilled(report, "at its end");
      return notifier.ended(report);
    },
    returned: () => {
      // A hook that ran on the return may have changed the outcome.
      void bootHistory.update();
      notifier.returned();
    },
  };
  let last: AgentStatus | undefined;
  let scheduled: ScheduledShutdown | undefined;
  let isPastRead = false;
  let onNextStatus = (): void => undefined;
  let preparationFault: string | undefined;
  const keepInPlace = async (): Promise<void> => {
    const prepared = ports.preparation.keep(stop).then(() => undefined, describeError);
    const [fault] = await Promise.all([prepared, footing?.keep(ports.settings, host)]);
    if (fault && fault !== preparationFault) log.warn({ error: fault }, "Not all is ready for a shutdown; run doctor");
    preparationFault = fault;
  };
  const tell = (told: AgentStatus): void => {
    // Until the reports are read, the last shutdown on the node's object would be one from before this boot's.
    const isReturning = !agent.isReturned || !isPastRead;
    const armed = { configFault: configuration.fault?.message, isReturning, scheduled, distribution };
    const status =
      told.kind === "armed" ? { ...told, ...armed } : told.kind === "unarmed" ? { ...told, scheduled } : told;
    const { stuckReturn } = troublesOf(status);
    const kept = status.kind === "armed" && !stop.aborted ? keepInPlace() : undefined;
    // A rollout goes on once the pod is ready, and the kubelet starts once the deputy is.
    setStatus(status, role === "pod" ? kept : undefined);
    onNextStatus();
    publisher?.statusChanged(status);
    idleness.statusChanged(status);
    if (stuckReturn && !troublesOf(last).stuckReturn)
      void warnings.post({ reason: "ReturnStuck", message: describeStatus(status) });
    if (status.kind !== last?.kind && (status.kind === "armed" || status.kind === "released")) {
      void bootHistory.update();
      notifier.catchUp();
    }
    last = status;
  };
  const isBetweenRuns = (): boolean => (last?.kind === "armed" || last?.kind === "unarmed") && agent.isIdle;
  const tellAgain = (): void => void (last && isBetweenRuns() && tell(last));
  const agent = new Agent(ports, tell, watcher);
  const troubles = (): AgentTroubles => ({
    ...troublesOf(last),
    configFault: configuration.fault?.message,
    isReturning: !agent.isReturned,
    deputyFault: footing?.deputyFault,
  });
  const conductor = new DrillConductor({
    ports,
    agent,
    stop,
    disruptions: new KubeDisruptions(api),
    isReadySince: (since, signal) => nodeApi.isReadySince(since, signal),
    reports: async () => (await ports.store.readReports()).reports,
    onReport: () => void bootHistory.update(),
    watcher,
  });
  const underWay = (): string | undefined => agent.underWay ?? conductor.underWay;
  const bootHistory = new BootHistory({
    ...ports,
    underWay,
    isInService: () => agent.isArmed,
    onHistory: (history) => {
      metrics.historyChanged(history);
      publisher?.historyChanged(history);
    },
    onUnclean: (message, report) => {
      void warnings.post({ reason: "UncleanShutdown", message });
      notifier.unclean(report);
    },
    onKilled: (report) => warnings.postKilled(report, "after the boot"),
  });

  void bootHistory.update().then(() => ((isPastRead = true), tellAgain()));
  const read = (): Promise<ScheduledShutdown | undefined> =>
    mayBeScheduled() ? new LogindView(bus).scheduled() : Promise.resolve(undefined);
  const onChange = (next: ScheduledShutdown | undefined): void => ((scheduled = next), tellAgain());
  void followSchedule({ clock, log, read, mayAsk: isBetweenRuns, onChange }, stop);
  const isIdle = (): boolean => agent.isIdle && underWay() === undefined && !stop.aborted;
  const reloadable = beginReloadable(service, {
    agent,
    isIdle,
    nextStatus: () => new Promise((resolve) => (onNextStatus = resolve)),
    beginWork: (outdated) => {
      notifier.takeSettings();
      // Its findings would be about the kubelet's credentials, and outdated within seconds.
      if (role === "deputy") return;
      void keepChecking({
        ports,
        host,
        bus,
        api,
        troubles,
        stop: outdated,
        isIdle: () => idleness.isIdle(agent) && underWay() === undefined,
        onFindings: (findings) => metrics.findingsChanged(findings, clock.wallTime()),
      });
    },
  });
  let isAbandoned = false;
  const giveUp = (reason: string): void => {
    log.info({ reason }, "Giving the node up");
    service.stop.abort();
  };
  if (role) void untilDisplaced(systemd, clock, isIdle).then(giveUp);
  if (distribution) void untilKubeletMoves(kubeletWatch(service, isIdle)).then(giveUp);
  if (role === "deputy") void untilAbandoned(ports, host, isIdle).then((why) => ((isAbandoned = true), giveUp(why)));
  serveCommands(CONTROL_SOCKET, {
    reload: () => configuration.reload(reloadable).finally(() => last?.kind === "armed" && tell(last)),
    troubles: () => Promise.resolve(troubles()),
    restore: () => agent.restore(),
    "under-way": () => Promise.resolve({ startedAt: underWay() }),
    drill: async ({ input, tell, cancelled }) => {
      const { order, confirm, batteryMs } = fieldsOf(input);
      const request = {
        order: readOrder(order),
        confirm: typeof confirm === "string" ? confirm : undefined,
        batteryMs: numberOf(batteryMs),
      };
      return conductor.handle(request, tell, cancelled);
    },
  }).catch(
    warnOf(
      log,
      "Running without the control socket; there can be no drill or reload, and restore needs the agent stopped",
    ),
  );

  await agent.run(stop);
  const lastNotices = conductor.settled().then(() => notifier.close());
  await endsWithin(clock, LAST_SAVE_CAP_MS, Promise.all([ports.pods.flush(), lastNotices, publisher?.close()]));
  return { isAbandoned };
}

function kubeletWatch({ ports, host, systemd }: Service, isIdle: () => boolean): KubeletWatch {
  const view = { systemd, files: accessHost(systemd, ports.clock).files };
  return {
    installation: host.installation,
    systemd,
    clock: ports.clock,
    find: () => findKubelet(view, ports.settings.host),
    isIdle,
  };
}
