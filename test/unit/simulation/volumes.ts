import { Refusal } from "../../../src/base/errors.ts";
import { idOfCsiVolume } from "../../../src/model/volume-id.ts";
import { TRIGGER_MS } from "./scenario.ts";

const FORGET_MS = 20;

/** The truth about one volume. `users` are the pods that have a folder for it, mounted or not. */
export class SimVolume {
  users = new Set();
  publishedTo = new Set();
  staged = false;
  /** Since when it has been neither listed as in use nor wanted by a pod. */
  freeSinceMs;

  constructor(spec, index) {
    this.spec = spec;
    this.index = index;
    this.id = spec.driver ? idOfCsiVolume({ driver: spec.driver, handle: `volume${index}` }) : `volume${index}`;
  }

  get mounted() {
    return this.staged || this.publishedTo.size > 0;
  }

  mountFor(pod) {
    this.freeSinceMs = undefined;
    if (this.spec.neverMounts) return;
    this.staged = true;
    this.users.add(pod);
    this.publishedTo.add(pod);
  }

  isWantedBy(pods) {
    return pods.some(({ object, volumeIndexes }) => object && !object.terminal && volumeIndexes.includes(this.index));
  }

  unmountAll() {
    this.staged = false;
    this.publishedTo.clear();
  }
}

export function volumesPort(node, process) {
  const { referee, pace, clock } = node;

  async function askDriver({ spec: { fault, stepMs } }, step, signal) {
    const faultLeftMs = fault?.step === step ? TRIGGER_MS + fault.untilMs - clock.nowMs() : 0;
    const kind = faultLeftMs > 0 ? fault.kind : undefined;
    await pace.during(process, process.clock.sleep(kind === "hangs" ? faultLeftMs : stepMs, signal));
    signal.throwIfAborted();
    if (kind === "busy") throw new Error("the target is busy");
    if (kind === "refuses") throw new Refusal("the driver says no");
  }

  const handleOf = (volume) => ({
    id: volume.id,
    name: volume.id,
    podUids: [...volume.users].map(({ runtimeUid }) => runtimeUid),
    mayBeListed: true,
    obstacle: volume.spec.inTree ? "it is an in-tree disk" : undefined,
    async unpublish(podUid, signal) {
      const pod = node.pods.find(({ runtimeUid }) => runtimeUid === podUid);
      referee.unpublishing(volume, pod);
      await askDriver(volume, "unpublish", signal);
      referee.unpublishing(volume, pod);
      volume.publishedTo.delete(pod);
    },
    async unstage(signal) {
      referee.unstaging(volume);
      await askDriver(volume, "unstage", signal);
      referee.unstaging(volume);
      volume.staged = false;
    },
    async forget() {
      referee.declaredFree(volume, "forget");
      volume.users.clear();
      await pace.during(process, process.clock.sleep(FORGET_MS));
    },
  });

  return {
    list: async () => node.volumes.filter(({ users }) => users.size > 0).map(handleOf),
    neverMounted: async (ids) => {
      const found = node.volumes.filter(({ id }) => ids.includes(id));
      if (found.some(({ spec }) => spec.neverMounts)) node.saw("a volume that was never mounted");
      // With no folder there is nothing to ask of the driver.
      return found.map((volume) => ({
        ...handleOf(volume),
        ...(volume.users.size === 0 && { unstage: async () => {} }),
      }));
    },
    stillMounted: async () => node.volumes.filter(({ mounted }) => mounted).map(({ id }) => id),
  };
}
