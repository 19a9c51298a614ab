import { constants } from "node:fs";
import { readdir, readFile, readlink } from "node:fs/promises";
import { join } from "node:path";

/** Where systemd looks for its files, the one that outranks the others first. */
export const SYSTEMD_FOLDERS = ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"].map((top) => `${top}/systemd`);

/** Reads the host's files. What is not there reads as undefined or empty. */
export interface HostFiles {
  read(path: string): Promise<string | undefined>;
  list(folder: string): Promise<string[]>;
  linkTarget(path: string): Promise<string | undefined>;
}

export function hostFiles(root = "/"): HostFiles {
  const ifAbsent = (error: NodeJS.ErrnoException): undefined => {
    if (!["ENOENT", "ENOTDIR", "EISDIR", "ESRCH"].includes(error.code ?? "")) throw error;
  };
  // Without O_NONBLOCK, a pipe in a file's place would hold one of Node's four threads for good.
  const flag = constants.O_RDONLY | constants.O_NONBLOCK;
  return {
    read: (path) => readFile(join(root, path), { encoding: "utf8", flag }).catch(ifAbsent),
    list: async (folder) => (await readdir(join(root, folder)).catch(ifAbsent)) ?? [],
    linkTarget: (path) => readlink(join(root, path)).catch(() => undefined),
  };
}
