/** The controllers and the scheduler. A workload is what a controller keeps one pod of. */
export class Controllers {
  #world;
  #workloads;

  constructor(world) {
    this.#world = world;
    this.#workloads = world.members.flatMap((node) =>
      node.pods.filter(({ owner }) => owner).map((pod) => ({ first: pod, home: node, node, pod, replacements: 0 })),
    );
  }

  reconcile() {
    for (const workload of this.#workloads) {
      const { first, home, pod } = workload;
      if (pod.object && !pod.object.terminal && !pod.object.deleting) continue;
      const node = first.owner === "DaemonSet" ? home : this.#emptiestOpenNode();
      if (!node) continue;
      const name = `${first.name}-r${++workload.replacements}`;
      node.note(`${name} is bound`);
      Object.assign(workload, { node, pod: node.bind({ ...first.spec, volumes: [] }, name, name) });
    }
  }

  #emptiestOpenNode() {
    const open = this.#world.members.filter(
      ({ kubelet, nodeObject }) => kubelet.runs && !nodeObject.spec.unschedulable,
    );
    return open.sort((a, b) => a.pods.length - b.pods.length)[0];
  }

  /** As they were before the power cut, each with its node. */
  replaced() {
    return this.#workloads.filter(({ replacements }) => replacements > 0);
  }

  /** What is bound to a node that never returns would not run without the agent either. */
  missing() {
    return this.#workloads
      .filter(({ home, node, pod }) => home.isOn && node.isOn && !pod.runs)
      .map(({ first }) => first.name);
  }
}
