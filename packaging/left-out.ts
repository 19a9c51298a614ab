/**
 * Parts of libraries that are loaded with them, and that the program never calls. The agent would hold their source
 * and their classes in memory for as long as the node is up.
 */
import type { Plugin } from "esbuild";

interface Omission {
  /** Below node_modules. */
  readonly importer: string;
  /** As the importer names them. */
  readonly imports: readonly string[];
  /** What the importer uses of them as it loads or connects. */
  readonly standIn?: string;
}

const OMISSIONS: readonly Omission[] = [
  // The generated API classes, and their way to fetch.
  { importer: "@kubernetes/client-node/dist/config.js", imports: ["./gen/index.js", "node-fetch"] },
  // The agent exports no object, and builds no proxy of one.
  {
    importer: "dbus-next/lib/bus.js",
    imports: ["xml2js"],
    standIn: 'Builder: class { buildObject() { return "<node/>"; } }',
  },
  { importer: "dbus-next/lib/client/proxy-object.js", imports: ["xml2js"] },
  // For a bus behind a child process.
  { importer: "dbus-next/lib/connection.js", imports: ["event-stream"] },
  // The agent is a client, of one socket at a time.
  {
    importer: "@grpc/grpc-js/build/src/index.js",
    imports: [
      ...["./server", "./server-credentials", "./server-interceptors", "./orca", "./experimental"],
      ...["round-robin", "weighted-round-robin", "outlier-detection"].map((kind) => `./load-balancer-${kind}`),
    ],
    standIn: "setup() {}",
  },
  // It has only gauges and counters.
  {
    importer: "prom-client/index.js",
    imports: ["histogram", "summary", "pushgateway", "defaultMetrics", "cluster"].map((file) => `./lib/${file}`),
  },
  // It logs to one stream, from its own thread.
  { importer: "pino/pino.js", imports: ["./lib/transport", "./lib/multistream"] },
  { importer: "pino/lib/tools.js", imports: ["./transport"] },
];

const NAMESPACE = "left-out";

/** Fails the build if a library no longer has one of these imports, so that each upgrade is looked at. */
export function leaveOutUnused(): Plugin {
  return {
    name: NAMESPACE,
    setup(build) {
      const entries = OMISSIONS.flatMap(({ importer, imports, standIn = "" }) =>
        imports.map((path) => [`${importer} imports ${path}`, standIn] as const),
      );
      const standIns = new Map<string, string>(entries);
      const unseen = new Set(standIns.keys());
      build.onResolve({ filter: /./ }, ({ importer, path }) => {
        const key = `${importer.split("/node_modules/").at(-1)} imports ${path}`;
        unseen.delete(key);
        return standIns.has(key) ? { path: key, namespace: NAMESPACE } : undefined;
      });
      build.onLoad({ filter: /./, namespace: NAMESPACE }, ({ path }) => ({
        contents: `module.exports = { ${standIns.get(path)} };`,
      }));
      build.onEnd(({ errors }) => {
        const outdated = errors.length > 0 ? [] : [...unseen];
        return {
          errors: outdated.map((key) => ({ text: `It is no longer so that ${key}; mend packaging/left-out.ts` })),
        };
      });
    },
  };
}
