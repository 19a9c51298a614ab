/** Mounts ext4 from an attached loop device, with a staging mount, or gives the device as a raw block volume. */
export const DISK_DRIVER = "disk.lab.invalid";
/** The same, but mounted straight into the pod. */
export const DIRECT_DRIVER = "direct.lab.invalid";
/** Neither attaches nor stages: each pod gets a tmpfs of its own. */
export const PLAIN_DRIVER = "plain.lab.invalid";

/** On each node: the driver's program, and a file `faults/CALL-HANDLE` for each call that is to `hang`, `fail` or `lie`. */
export const DRIVER_DIR = "/opt/lab-csi";
