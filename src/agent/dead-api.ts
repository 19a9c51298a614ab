import type { Ports } from "../model/ports.ts";

const SILENCE_MS = 5000;

/**
 * The ports as they are when the API server hangs, which is harder than when it refuses. Only the lease is still renewed:
 * a control plane that is really dead would not declare the node unreachable either.
 */
export function withDeadApi(ports: Ports): Ports {
  const hang = async (...request: readonly unknown[]): Promise<never> => {
    await ports.clock.sleep(SILENCE_MS, request.at(-1) as AbortSignal);
    throw new Error("the drill rehearses a dead API");
  };
  const pause = (): void => ports.podWatch.pause();
  return {
    ...ports,
    podWatch: { pause, restart: () => new Promise(pause) },
    podApi: { list: hang, markUnready: hang, unmark: hang, recordEnd: hang, deleteGracefully: hang, deleteNow: hang },
    clusterApi: { webhooks: hang, peers: hang, services: hang, followEndpoints: hang },
    nodeApi: {
      cordon: hang,
      uncordon: hang,
      setShutdownCondition: hang,
      clearShutdownCondition: hang,
      setNotReady: hang,
      delistVolumes: hang,
      volumesInUse: hang,
      stillAttached: hang,
      probeTainting: hang,
      addTaints: hang,
      removeOwnTaints: hang,
      emit: hang,
      isReadySince: hang,
      renewLease: (signal) => ports.nodeApi.renewLease(signal),
    },
  };
}
