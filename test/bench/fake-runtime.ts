import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { loadService } from "../../src/runtime/grpc-socket.ts";

const POD_UID = "io.kubernetes.pod.uid";
const [RUNNING, EXITED] = [1, 2];
const [READY, NOT_READY] = [0, 1];

/** A CRI server whose containers are only records, and exit the moment they are told to. Each has its pod's UID as its ID. */
export class FakeRuntime {
  #server = new Server();
  #pods = new Map();

  static async start(socket, timeline) {
    const self = new FakeRuntime();
    const handlers = Object.entries(self.#methods(timeline)).map(([name, answer]) => [
      name,
      ({ request }, reply) => reply(null, answer(request)),
    ]);
    const cri = loadService(new URL("../../src/runtime/cri.proto", import.meta.url), "runtime.v1.RuntimeService");
    self.#server.addService(cri, Object.fromEntries(handlers));
    await promisify(self.#server.bindAsync).call(self.#server, `unix://${socket}`, ServerCredentials.createInsecure());
    return self;
  }

  run({ namespace, name, uid }) {
    const labels = { [POD_UID]: uid };
    this.#pods.set(uid, {
      sandbox: { id: uid, metadata: { namespace, name, uid }, state: READY, labels },
      container: { id: uid, sandboxId: uid, metadata: { name: "main" }, state: RUNNING, labels },
    });
  }

  #methods(timeline) {
    const list = (part, uid) => {
      const pods = uid === undefined ? [...this.#pods.values()] : [this.#pods.get(uid)].filter(Boolean);
      return { items: pods.map((pod) => pod[part]) };
    };
    return {
      ListPodSandbox: ({ filter }) => list("sandbox", filter?.labels[POD_UID]),
      ListContainers: ({ filter }) => list("container", filter?.labels[POD_UID]),
      ContainerStatus: () => ({ status: { exitCode: 0, reason: "Completed" } }),
      StopPodSandbox: ({ id }) => ((this.#pods.get(id).sandbox.state = NOT_READY), {}),
      StopContainer: ({ id }) => {
        timeline.add({ kind: "container", uid: id, what: "SIGTERM" });
        this.#pods.get(id).container.state = EXITED;
        return {};
      },
    };
  }

  close() {
    this.#server.forceShutdown();
  }
}
