/** Removes the kubelet's records of a released volume, one by one. No step can delete a volume's data. */
import { rmdir, unlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { quote } from "shlex";
import type { CsiVolume } from "./find-csi.ts";
import { BLOCK, blockLinkOf, blockMapOf, DATA_FILE, ignoring } from "./kubelet-folders.ts";

const WAYS = {
  /** Files in it mean that it was written to while nothing was mounted. That fails the release. */
  mountPoint: {
    direct: (path: string) => rmdir(path).catch(ignoring("ENOENT")),
    script: (path: string) => `rmdir -- ${path} || [ ! -e ${path} ]`,
  },
  record: {
    direct: (path: string) => unlink(path).catch(ignoring("ENOENT")),
    script: (path: string) => `rm -f -- ${path}`,
  },
  folderIfEmpty: {
    direct: (path: string) => rmdir(path).catch(ignoring("ENOENT", "ENOTEMPTY")),
    script: (path: string) => `[ ! -e ${path} ] || rmdir --ignore-fail-on-non-empty -- ${path}`,
  },
};

type Removal = readonly [way: keyof typeof WAYS, place: string];

/** What leads a later process, or the kubelet, to the rest goes last. */
function removalsOf({ stagings, uses, blockNames }: CsiVolume): Removal[] {
  const ofMount = (place: string): Removal[] => [
    ["mountPoint", place],
    ["record", `${dirname(place)}/${DATA_FILE}`],
    ["folderIfEmpty", dirname(place)],
  ];
  const folders = (...places: string[]): Removal[] => places.map((place) => ["folderIfEmpty", `${BLOCK}/${place}`]);
  const blockUses = uses.filter(({ isBlock }) => isBlock);
  return [
    ...stagings.filter((place) => !place.startsWith(`${BLOCK}/`)).flatMap(ofMount),
    ...blockUses.map((use): Removal => ["record", blockMapOf(use)]),
    ...blockNames.flatMap((name) => folders(`staging/${name}`, `publish/${name}`, `${name}/dev`)),
    // A link with no data file behind it would only puzzle the kubelet.
    ...blockUses.map((use): Removal => ["record", blockLinkOf(use)]),
    ...blockNames.flatMap((name): Removal[] => [
      ["record", `${BLOCK}/${name}/data/${DATA_FILE}`],
      ...folders(`${name}/data`, name),
    ]),
    ...uses.filter(({ isBlock }) => !isBlock).flatMap(({ place }) => ofMount(place)),
  ];
}

/** The unit's sandbox shows a kubelet folder under /usr or /etc read-only, and `runOnHost` then takes the same steps. */
export async function removeRecords(
  rootDir: string,
  volume: CsiVolume,
  runOnHost: (script: string) => Promise<unknown>,
): Promise<void> {
  const removals = removalsOf(volume);
  try {
    for (const [way, place] of removals) await WAYS[way].direct(join(rootDir, place));
  } catch (error) {
    ignoring("EROFS")(error as NodeJS.ErrnoException);
    await runOnHost(removals.map(([way, place]) => WAYS[way].script(quote(join(rootDir, place)))).join("\n"));
  }
}
