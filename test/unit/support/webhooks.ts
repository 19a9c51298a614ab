import { parseSelector } from "../../../src/plan/selector.ts";
import { makePod, ownedBy } from "./pods.ts";

/** A webhook that the pods labelled `app=name` serve. */
export const webhookOf = (name, judges, fields = {}) => ({
  name,
  judges,
  namespaceSelector: [],
  objectSelector: [],
  backend: { namespace: "default", selector: parseSelector(`app=${name}`) },
  ...fields,
});

export const backendOf = (name, fields = {}) =>
  makePod(name, { ...ownedBy("ReplicaSet"), labels: { app: name }, ...fields });
