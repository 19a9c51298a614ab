/** A kubelet that has just started takes this long to act on its pods. */
const FIRST_SYNC_MS = 500;
const GIVE_UP_STOPPING_MS = 8000;

/** The kubelet and its unit. Its own API writes always get through. */
export class SimKubelet {
  runs = true;
  startQueued = false;
  lastStartMs = 0;
  recoveryScheduled = false;
  #node;
  #stopJob;
  #startFailed = false;

  constructor(node) {
    this.#node = node;
  }

  start() {
    const node = this.#node;
    this.#stopJob = undefined;
    if (this.runs) return;
    Object.assign(this, { runs: true, startQueued: false, lastStartMs: node.clock.nowMs() });
    node.note("the kubelet starts");
    for (const pod of node.pods) pod.turnBegun = pod.signalled = false;
    void node.clock.sleep(FIRST_SYNC_MS).then(() => this.sync());
  }

  /** Does for each pod what its object asks, if the kubelet runs. */
  sync() {
    if (this.runs) for (const pod of this.#node.pods) this.#syncPod(pod);
  }

  #syncPod(pod) {
    const node = this.#node;
    const { object } = pod;
    const jobEnded = pod.owner === "Job" && pod.latest("main")?.state === "exited";
    const volumes = pod.volumeIndexes.map((index) => node.volumes[index]);
    if (pod.isStatic || (object && !object.terminal && !object.deleting && !jobEnded)) {
      for (const volume of volumes) {
        volume.mountFor(pod);
        node.nodeObject.listVolume(volume.id);
      }
      pod.startContainers();
      if (object) node.updateObject(pod, { started: true, ready: true, terminal: false });
      return;
    }
    pod.killContainers();
    for (const volume of volumes) {
      volume.publishedTo.delete(pod);
      volume.users.delete(pod);
      if (volume.users.size === 0) volume.unmountAll();
    }
    if (object?.deleting) node.removeObject(pod);
    else if (object) node.updateObject(pod, { terminal: true, ready: false });
  }

  /** The job is systemd's, so it goes on if the agent dies. */
  #queueStop() {
    const { clock, scenario } = this.#node;
    this.startQueued = false;
    if (!this.runs) return;
    const job = (this.#stopJob ??= clock.sleep(scenario.kubeletStopMs).then(() => {
      if (this.#stopJob !== job) return;
      this.#stopJob = undefined;
      this.runs = false;
      this.#node.note("the kubelet has stopped");
    }));
  }

  port(process) {
    const { scenario, referee, pace } = this.#node;
    const { overBus, clock } = process;
    return {
      state: () =>
        overBus(() => ({ stopped: !this.runs, startQueued: this.startQueued, lastStartMs: this.lastStartMs })),
      stop: async () => {
        referee.fenceRequested();
        const stuck = scenario.kubeletFault === "willNotStop";
        if (!stuck) this.#queueStop();
        await pace.during(process, clock.sleep(stuck ? GIVE_UP_STOPPING_MS : this.runs ? scenario.kubeletStopMs : 0));
        if (this.runs) throw new Error("the kubelet is not confirmed stopped");
      },
      start: () => {
        referee.kubeletStartRequested(process);
        return overBus(() => {
          if (scenario.kubeletFault !== "startFailsOnce" || this.#startFailed) return this.start();
          this.#startFailed = true;
          throw new Error("the bus is away");
        });
      },
      scheduleRecovery: () => overBus(() => void (this.recoveryScheduled = true)),
      isRecoveryScheduled: () => overBus(() => this.recoveryScheduled),
      cancelRecovery: () => overBus(() => void (this.recoveryScheduled = false)),
    };
  }
}
