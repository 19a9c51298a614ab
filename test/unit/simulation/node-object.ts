import { SHUTTING_DOWN } from "../../../src/kube/node-patches.ts";

/** The API's Node. It takes the agent's real patches, as those decide whose mark is whose. */
export class NodeObject {
  constructor(othersMarks) {
    const has = (mark) => othersMarks.includes(mark);
    this.metadata = { annotations: {} };
    this.spec = {
      unschedulable: has("cordon") || undefined,
      taints: has("taint") ? [{ key: "admin", effect: "NoSchedule" }] : [],
    };
    this.status = {
      conditions: has("condition") ? [{ type: SHUTTING_DOWN.type, status: "True", message: "by the admin" }] : [],
      volumesInUse: [],
    };
  }

  apply({ metadata, spec, status: { conditions = [], ...status } = {} } = {}) {
    Object.assign(this.metadata.annotations, metadata?.annotations);
    Object.assign(this.spec, spec);
    Object.assign(this.status, status);
    for (const condition of conditions) {
      const others = this.status.conditions.filter(({ type }) => type !== condition.type);
      this.status.conditions = condition.$patch === "delete" ? others : [...others, condition];
    }
  }

  marks() {
    return [
      ...(this.spec.unschedulable ? ["cordon"] : []),
      ...this.spec.taints.map(({ key }) => `taint ${key}`),
      ...this.status.conditions.filter(({ type }) => type !== "Ready").map(({ message }) => `condition ${message}`),
    ];
  }
}
