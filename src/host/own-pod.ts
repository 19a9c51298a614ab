/** The pod's own folder, in memory. The image's supervisor and probe read the status and the heartbeat. */
export const POD_DIR = "/run/pod";
export const POD_STATUS_FILE = `${POD_DIR}/status`;
export const POD_HEARTBEAT_FILE = `${POD_DIR}/heartbeat`;
export const POD_SETTINGS_FILE = `${POD_DIR}/settings.json`;

/** On this exit status the supervisor ends the container, and the kubelet mounts the host's folders afresh. */
export const NEW_CONTAINER_STATUS = 75;

export interface OwnPod {
  readonly uid: string;
  readonly namespace: string;
  readonly name: string;
  /** Undefined for the address that the kubelet uses. */
  readonly apiServer: string | undefined;
  readonly wantsDeputy: boolean;
}

/** The pod that this process runs in, as the chart describes it. Undefined on the host. */
export function ownPod(env = process.env): OwnPod | undefined {
  const { KSA_POD_UID: uid, KSA_POD_NAMESPACE: namespace = "", KSA_POD_NAME: name = "", KSA_API_SERVER } = env;
  const wantsDeputy = env["KSA_POD_DEPUTY"] !== "false";
  return uid ? { uid, namespace, name, apiServer: KSA_API_SERVER || undefined, wantsDeputy } : undefined;
}
