/** Ways to break the agent through its ports, each with the violation that it must lead to. */
const wrapVolumes = (volumes, changes) => ({
  volumes: { ...volumes, list: async () => (await volumes.list()).map((volume) => ({ ...volume, ...changes })) },
});

const dropFromJournal = (journal, isDropped) => ({
  journal: { ...journal, append: (entry) => isDropped(entry) || journal.append(entry) },
});

const seeAllExited = ({ runtime }) => ({
  runtime: {
    ...runtime,
    containers: async (uid) => (await runtime.containers(uid)).map((container) => ({ ...container, state: "exited" })),
  },
});

const readingPodsAs = (pods, change) => ({
  pods: {
    all: () => pods.all().map(change),
    get: (uid) => pods.get(uid),
    onChange: (listener) => pods.onChange(listener),
  },
});

const beforeCordon = (nodeApi, act) => ({
  nodeApi: { ...nodeApi, cordon: (signal) => act(signal).then(() => nodeApi.cordon(signal)) },
});

export const SABOTAGES = {
  "a restart is taken for a shutdown": {
    violation: /^invariant 1: .* without a shutdown/,
    sabotage: ({ logind }) => ({ logind: { ...logind, isSystemStopping: async () => true } }),
  },
  "running containers are seen as exited": {
    violation: /^invariant 2: record .* while a container runs/,
    sabotage: seeAllExited,
  },
  "the kubelet is only said to be stopped": {
    violation: /^invariant 2: record .* while the kubelet runs/,
    sabotage: ({ kubelet }) => ({
      kubelet: { ...kubelet, state: async () => ({ stopped: true, startQueued: false, lastStartMs: 0 }) },
    }),
  },
  "a status is still tried after its cut-off": {
    violation: /^invariant 2: record .* while the kubelet runs/,
    sabotage: ({ clock, podApi }) => {
      const recordEnd = (pod, end) =>
        podApi
          .recordEnd(pod, end, new AbortController().signal)
          .catch(() => clock.sleep(2000).then(() => recordEnd(pod, end)));
      return { podApi: { ...podApi, recordEnd } };
    },
  },
  "a volume's pod is seen as stopped": {
    violation: /^invariant 3: unpublish .* while a container runs/,
    sabotage: seeAllExited,
  },
  "unpublish unmounts nothing": {
    violation: /^invariant 3: unstage .* while it is published/,
    sabotage: ({ volumes }) => wrapVolumes(volumes, { unpublish: async () => {} }),
  },
  "unstage unmounts nothing": {
    violation: /^invariant 3: delist .* while it is mounted/,
    sabotage: ({ volumes }) => wrapVolumes(volumes, { unstage: async () => {} }),
  },
  "a pod's volumes are not seen": {
    violation: /^invariant 3: finish the delete .* is mounted for it/,
    sabotage: ({ volumes }) => ({ volumes: { ...volumes, list: async () => [], neverMounted: async () => [] } }),
  },
  "a crash loses the deadline": {
    violation: /^invariant 4: .* shutdown 1's deadline/,
    sabotage: ({ journal, store }) => ({
      ...dropFromJournal(journal, ({ kind }) => kind === "record"),
      store: { ...store, readShutdown: async () => undefined },
    }),
  },
  "the release dawdles": {
    violation: /^invariant 4: idle .* before the release/,
    sabotage: ({ clock, logind }) => ({ logind: { ...logind, unlock: () => clock.sleep(15_000).then(logind.unlock) } }),
  },
  "the short cap is five times as long": {
    violation: /^invariant 5: /,
    sabotage: ({ clock }) => ({
      clock: { ...clock, sleep: (ms, signal) => clock.sleep(ms === 1000 ? 5000 : ms, signal) },
    }),
  },
  "a declaration goes unread": {
    violation: /^invariant 4: .* shutdown 1's deadline/,
    sabotage: () => ({ declarations: { take: async () => undefined } }),
  },
  "the kubelet gets its usual time in a short window": {
    violation: /^invariant 6: .* did not get its turn/,
    sabotage: ({ kubelet }) => ({ kubelet: { ...kubelet, stop: (ended) => kubelet.stop(ended) } }),
  },
  "a stop keeps the kubelet's floor in a short window": {
    violation: /^invariant 6: .* out of order: while/,
    sabotage: ({ runtime }) => ({
      runtime: {
        ...runtime,
        stopContainer: (container, graceMs, limitMs) =>
          runtime.stopContainer(container, graceMs, Math.max(limitMs, 2000)),
      },
    }),
  },
  "one failed stop fails all later ones": {
    violation: /^invariant 6: .* did not get its turn/,
    sabotage: ({ runtime }) => {
      let failure;
      const stopContainer = (...args) =>
        failure ?? runtime.stopContainer(...args).catch((e) => (failure = Promise.reject(e)));
      const killContainer = (container) => failure ?? runtime.killContainer(container);
      return { runtime: { ...runtime, stopContainer, killContainer } };
    },
  },
  "storage and network pods are taken for workloads": {
    violation: /^invariant 6: .* out of order/,
    sabotage: ({ pods }) => readingPodsAs(pods, (pod) => ({ ...pod, hostPaths: [] })),
  },
  "the journal drops hooks": {
    violation: /^invariant 6: the hook .* ran twice/,
    sabotage: ({ journal }) => dropFromJournal(journal, ({ kind }) => kind === "hook"),
  },
  "a status that failed is taken as delivered": {
    violation: /^invariant 6: the status .* neither/,
    sabotage: ({ podApi }) => ({
      podApi: { ...podApi, recordEnd: (pod, ...rest) => podApi.recordEnd(pod, ...rest).catch(() => pod) },
    }),
  },
  "the journal forgets that a Job was signalled": {
    violation: /^invariant 6: .* exited 0 on a signal/,
    sabotage: ({ journal }) => ({
      journal: { ...journal, read: () => journal.read().map((entry) => ({ ...entry, signalled: false })) },
    }),
  },
  "a cut-off container is only said to be removed": {
    violation: /^invariant 6: the kubelet takes .* for complete/,
    sabotage: ({ runtime }) => ({ runtime: { ...runtime, removeContainer: async () => {} } }),
  },
  "a cancel goes unheard": {
    violation: /^invariant 7: .* began after the cancel/,
    sabotage: ({ logind }) => {
      let announced = false;
      const onPreparing = (listener) => logind.onPreparing((preparing) => listener((announced ||= preparing)));
      return { logind: { ...logind, onPreparing } };
    },
  },
  "starting the kubelet does nothing": {
    violation: /^invariant 7: the kubelet is stopped/,
    sabotage: ({ kubelet }) => ({ kubelet: { ...kubelet, start: async () => {} } }),
  },
  "uncordoning does nothing": {
    violation: /^invariant 7: the agent's cordon stays/,
    sabotage: ({ nodeApi }) => ({ nodeApi: { ...nodeApi, uncordon: async () => {} } }),
  },
};

export const DRILL_SABOTAGES = {
  "every pod seems to have a controller": {
    violation: /^invariant of the drill: .* which it was to spare/,
    sabotage: ({ pods }) => readingPodsAs(pods, (pod) => ({ owner: { kind: "StatefulSet", uid: "any" }, ...pod })),
  },
  "the recovery timer is only said to be set": {
    violation: /^invariant of the drill: .* with no recovery timer/,
    sabotage: ({ timer }) => ({ timer: { ...timer, schedule: async () => {} } }),
  },
  "the recovery timer allows for no hold": {
    violation: /^invariant of the drill: the recovery timer fires in its hold/,
    sabotage: ({ timer }) => ({
      timer: { ...timer, schedule: (afterMs) => timer.schedule(Math.min(afterMs, 60_000)) },
    }),
  },
  "the lock goes with the kubelet": {
    violation: /^invariant of the drill: the lock is let go/,
    sabotage: ({ kubelet, logind }) => ({ kubelet: { ...kubelet, stop: () => kubelet.stop().then(logind.unlock) } }),
  },
  "the lease brings another write with it": {
    violation: /^invariant of the drill: .* under noApi/,
    sabotage: ({ nodeApi }) => ({ nodeApi: { ...nodeApi, renewLease: nodeApi.cordon } }),
  },
  "the cordon also sets the node not Ready": {
    violation: /^invariant of the drill: .* under a selector/,
    sabotage: ({ nodeApi }) => beforeCordon(nodeApi, nodeApi.setNotReady),
  },
  "the cordon brings all taints with it": {
    violation: /^invariant of the drill: it applies a NoExecute taint/,
    sabotage: ({ nodeApi, settings }) => beforeCordon(nodeApi, (signal) => nodeApi.addTaints(settings.taints, signal)),
  },
  "a shutdown does not inherit the drill's hooks": {
    violation: /^invariant of the drill: the hook .* ran twice/,
    sabotage: ({ journal }) => dropFromJournal(journal, ({ kind }) => kind === "hook"),
  },
  "a shutdown does not inherit the drill's volumes": {
    violation: /^invariant of the drill: .* released but still listed/,
    sabotage: ({ journal, volumes }) => ({
      ...dropFromJournal(journal, ({ kind }) => kind === "volume"),
      volumes: { ...volumes, neverMounted: async () => [] },
    }),
  },
  "a hook is left to run, and not waited for": {
    violation: /^invariant 6: .* cuts its hook short/,
    sabotage: ({ runtime }) => ({
      runtime: {
        ...runtime,
        runPreStop: async (container, hook, ip) =>
          void runtime.runPreStop(container, hook, ip, new AbortController().signal).catch(() => {}),
      },
    }),
  },
};

export const WAY_BACK_SABOTAGES = {
  "the webhooks go unseen": {
    violation: /^invariant 8: . does not run/,
    sabotage: ({ clusterApi }) => ({
      clusterApi: { ...clusterApi, webhooks: async () => [] },
      webhooks: { all: () => [], replaceAll() {} },
    }),
  },
  "the webhooks are not kept for a shutdown without the API": {
    violation: /^invariant 8: . does not run/,
    sabotage: ({ clusterApi, webhooks, clock }) => {
      let kept = [];
      const replaceAll = (fresh) => ((kept = fresh), void clock.sleep(1100).then(() => (kept = [])));
      return { clusterApi, webhooks: { ...webhooks, all: () => kept, replaceAll } };
    },
  },
  "a peer is seen where there is none": {
    violation: /^invariant 8: . does not run/,
    sabotage: ({ clusterApi }) => ({ clusterApi: { ...clusterApi, peers: async () => [{ name: "peer" }] } }),
  },
  "the network's DaemonSet is ended for good": {
    violation: /^invariant 8: . does not run/,
    sabotage: ({ podApi, pods }) => ({
      podApi: {
        ...podApi,
        recordEnd: (pod, end, signal) =>
          podApi.recordEnd(
            pod,
            pods.get(pod.uid)?.owner.kind === "DaemonSet" ? { ...end, inPlace: false } : end,
            signal,
          ),
      },
    }),
  },
  "the return insists on a delete": {
    violation: /^invariant 8: the return has not ended/,
    sabotage: ({ podApi }) => ({
      podApi: {
        ...podApi,
        unmark: (pod, signal) => podApi.deleteGracefully(pod, 1000, signal).then(() => podApi.unmark(pod, signal)),
      },
    }),
  },
};
