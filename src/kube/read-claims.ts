/** Which pod has which volume, as far as API objects show it. */
import { type Fields, fieldsOf, objectsOf, textOf } from "../base/untrusted.ts";
import type { BoundPod } from "../model/cluster-pods.ts";
import { needsDetach } from "../plan/add-ons/catalogue.ts";
import type { Pod } from "../plan/pod.ts";

/** `object` is the one that `pod` was read from. */
export function boundPod(pod: Pod, object: Fields): BoundPod {
  const { nodeName, volumes } = fieldsOf(object, "spec");
  const claims = objectsOf(volumes).flatMap((volume) =>
    volume["ephemeral"]
      ? `${pod.name}-${textOf(volume["name"])}`
      : (textOf(fieldsOf(volume, "persistentVolumeClaim")["claimName"]) ?? []),
  );
  return { pod, node: textOf(nodeName) ?? "", claims: claims.map((name) => `${pod.namespace}/${name}`) };
}

/** The claim of a PersistentVolume, if that has one and has to be detached. */
export function detachingClaimOf(volume: Fields): string[] {
  const driver = textOf(fieldsOf(volume, "spec", "csi")["driver"]) ?? "";
  const { namespace, name } = fieldsOf(volume, "spec", "claimRef");
  return needsDetach(driver) && textOf(name) ? [`${textOf(namespace)}/${textOf(name)}`] : [];
}
