import { describeError } from "../base/errors.ts";
import type { Volume } from "../model/ports.ts";
import type { ShutdownContext } from "./context.ts";

/** The kubelet lists a volume as in use before it mounts it, and until then only the API tells of it. */
export class NeverMounted {
  readonly #context: ShutdownContext;
  #asked: Promise<unknown> = Promise.resolve();
  #listed = Promise.resolve();

  constructor(context: ShutdownContext) {
    this.#context = context;
  }

  /** In the background. `take` gets those in use that are neither among `found` nor released already. */
  lookFor(found: readonly Volume[], take: (volumes: readonly Volume[]) => void): void {
    const { ports, mode, recorder, writes, ended } = this.#context;
    if (!mode.takesNeverMounted || !ports.pods.all().some(({ externalStorage }) => externalStorage)) return;
    const list = async (ids: readonly string[]): Promise<void> => {
      const volumes = await ports.volumes.neverMounted(ids);
      if (!ended.aborted) take(volumes);
    };
    this.#asked = writes
      .read((signal) => ports.nodeApi.volumesInUse(signal))
      .then((inUse = []) => {
        const known = [...found, ...recorder.volumes().filter(({ result }) => result === "released")];
        const ids = inUse.filter((id) => !known.some((volume) => volume.id === id));
        if (ids.length === 0 || ended.aborted) return;
        this.#listed = list(ids).catch((error: unknown) =>
          recorder.problem("volume", `${ids.join(", ")} stays in use: ${describeError(error)}`),
        );
      });
  }

  /** Waits for the API only briefly. */
  async settled(): Promise<void> {
    await this.#context.writes.briefly(this.#asked);
    await this.#listed;
  }
}
