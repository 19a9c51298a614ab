/** Debian's NUT, with its dummy-ups for the hardware. All of it runs inside the nodes. */
import { waitFor } from "./shell.ts";

const READINGS = "/etc/nut/lab.dev";
const ON_MAINS = { "ups.status": "OL", "battery.charge": 100, "battery.runtime": 1800, "battery.runtime.low": 300 };

/** NUT's own are 5 s each, which a test would only sit through. */
const QUICK = { POLLFREQ: 1, POLLFREQALERT: 1, FINALDELAY: 0 };

const lines = (fields, between) =>
  Object.entries(fields)
    .map(([name, value]) => `${name}${between}${value}\n`)
    .join("");

/**
 * Puts `nodes` on one UPS, also for their later boots. The first has the driver and upsd, and is the primary.
 * `readings` go to the UPS, `driver` into ups.conf, and `upsmon` into each node's upsmon.conf.
 */
export async function connectUps(nodes, shutdownCommand, { readings = {}, driver = {}, upsmon = {} } = {}) {
  const [primary] = nodes;
  const name = `lab@${primary.network.address}`;
  const report = (changes) => {
    const all = { ...ON_MAINS, ...readings, ...changes };
    primary.write(READINGS, lines(all, ": "));
    primary.timeline.add({ kind: "ups", name: "lab", what: all["ups.status"] });
  };

  report({});
  const section = { driver: "dummy-ups", port: READINGS, mode: "dummy-loop", ...driver };
  primary.write("/etc/nut/ups.conf", `pollinterval = 1\n[lab]\n${lines(section, " = ")}`);
  primary.write("/etc/nut/upsd.conf", `LISTEN ${primary.network.address}\n`);
  const user = (role) => `[${role}]\npassword = lab\nupsmon ${role}\n`;
  primary.write("/etc/nut/upsd.users", user("primary") + user("secondary"));

  for (const node of nodes) {
    const role = node === primary ? "primary" : "secondary";
    const settings = {
      MONITOR: `${name} 1 ${role} lab ${role}`,
      SHUTDOWNCMD: JSON.stringify(shutdownCommand),
      POWERDOWNFLAG: "/etc/killpower",
      ...QUICK,
      ...upsmon,
    };
    node.write("/etc/nut/nut.conf", `MODE=${node === primary ? "netserver" : "netclient"}\n`);
    node.write("/etc/nut/upsmon.conf", lines(settings, " "));
  }
  await Promise.all(nodes.map((node) => node.sh("systemctl enable --now nut.target")));

  const ups = {
    name,
    /** These three work while the primary is off, too. Restore the mains before it boots. */
    report,
    runLow: () => report({ "ups.status": "OB LB", "battery.charge": 9, "battery.runtime": 290 }),
    restoreMains: () => report({}),

    /** Until the UPS is on the mains and every upsmon has logged in. */
    waitUntilWatched: () =>
      waitFor("every upsmon to watch the UPS", async () => {
        const [status, ...clients] = (await primary.sh(`upsc ${name} ups.status; upsc -c ${name}`)).split("\n");
        return status === "OL" && clients.length === nodes.length;
      }),

    async disconnect() {
      report({});
      for (const node of nodes) {
        if (node.isUp) await node.sh("systemctl stop nut.target");
        node.remove("/etc/systemd/system/multi-user.target.wants/nut.target");
        node.write("/etc/nut/nut.conf", "MODE=none\n");
        node.write("/etc/nut/upsmon.conf", "");
      }
    },
  };
  await ups.waitUntilWatched();
  return ups;
}
