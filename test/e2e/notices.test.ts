import { createSocket } from "node:dgram";
import { once } from "node:events";
import https from "node:https";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { keptReports, lastReport, STATE_DIR } from "../lab/agent.ts";
import { HUB_ADDRESS } from "../lab/network.ts";
import { createAuthority } from "../lab/pki.ts";
import { startReceiver } from "../lab/receiver.ts";
import { waitFor } from "../lab/shell.ts";
import { container, pod } from "../lab/workloads.ts";
import { beginScenario, BOTH_FORMS, explainFailures } from "./scenario.ts";

explainFailures();

const URL_FILE = "/root/ops-url";
const NO_SUCH_NAME = 0x8183;

/** It knows no name. While it is mute, it counts the questions. */
async function startDns(s) {
  const [dns, socket] = [{ isMute: false, unanswered: 0 }, createSocket("udp4")];
  socket.on("message", (question, { port, address }) => {
    if (dns.isMute) return void dns.unanswered++;
    question.writeUInt16BE(NO_SUCH_NAME, 2);
    socket.send(question, port, address);
  });
  await once(socket.bind(53, HUB_ADDRESS), "listening");
  s.afterwards(() => socket.close());
  return dns;
}

describe.each(BOTH_FORMS)("%s", (_, form) => {
  let s, ops, chat, dns, tried, atPowerOff, report;

  const notifyTest = () =>
    form.asPod
      ? s.release.exec(s.node, "kubelet-shutdown-agent", "notify", "test")
      : s.node.trySh("kubelet-shutdown-agent notify test");
  const killedEvents = async () =>
    (await s.events("node-a")).filter(
      ({ reason, message }) => reason === "PodsKilled" && message.includes(s.namespace),
    );

  /** A program behind https with a private CA and a password, a chat, a name that nobody knows, and no address at all. */
  beforeAll(async () => {
    // A pod takes its hosts and its DNS from the node when it starts, so the node is set up first.
    s = await beginScenario();
    const authority = await createAuthority(join(s.node.lab.dir, s.namespace));
    ops = await startReceiver(https.createServer(await authority.issue("ops", "/CN=ops", "hush-ops.example")));
    chat = await startReceiver();
    s.node.write("/etc/ssl/certs/ca-certificates.crt", authority.cert);
    await s.node.sh(`
      echo ${HUB_ADDRESS} hush-ops.example hush-chat.example >>/etc/hosts
      printf 'nameserver ${HUB_ADDRESS}\\noptions timeout:30 attempts:5\\n' >/etc/resolv.conf`);
    // The lab's kubelet gives pods no DNS.
    if (form.asPod) {
      s.node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--resolv-conf=/etc/resolv.conf\n");
      await s.node.sh("systemctl restart kubelet");
    }
    const url = `https://hush-user:hush-word@hush-ops.example:${ops.port}/hush-path`;
    s.node.write(URL_FILE, `\ufeff${url}\r\n`);
    const notify = [
      { ...(form.asPod ? { url } : { urlFile: URL_FILE }), format: "json" },
      { url: `http://hush-chat.example:${chat.port}/hush-path` },
      { url: "http://hush-unknown.example/hush-path" },
      form.asPod ? { secret: { name: "absent", key: "url" } } : { urlFile: "/root/absent" },
    ];
    s = await beginScenario({ notify }, form);
    dns = await startDns(s);
    const stubborn = { terminationGracePeriodSeconds: 1, containers: [container("main", { onTerm: "ignore" })] };
    await s.start(2, pod("polite"), pod("stubborn", stubborn));
    tried = await notifyTest();

    chat.isDown = dns.isMute = true;
    await s.node.sh(`echo 'reason: "<!channel> kernel"' >/run/kubelet-shutdown-agent/poweroff.yaml`);
    await s.powerOff();
    report = lastReport(s.node);
    atPowerOff = {
      events: ops.events(),
      killed: await killedEvents(),
      kept: s.node.read(`${STATE_DIR}/notices.json`),
    };
    // As the cluster does after an hour.
    await s.controlPlane.kubectl(["delete", "events", "--namespace=default", "--field-selector=reason=PodsKilled"]);
    chat.isDown = dns.isMute = false;
    await s.boot();
    await waitFor("the notices of the return", () => ops.taken.length >= 4 && chat.taken.length >= 4);
  });

  test("notify test says what became of each target", () => {
    expect([tried.status, ...tried.stdout.trim().split("\n")]).toEqual([
      1,
      "Target 1 (json): sent.",
      "Target 2 (slack): sent.",
      "Target 3 (slack): NOT sent: its host name is not known (ENOTFOUND).",
      expect.stringContaining("Check the spelling"),
      `Target 4 (slack): NOT sent: its ${form.asPod ? "Secret or key" : "urlFile"} does not exist.`,
      expect.stringContaining(form.asPod ? "Create the Secret absent with the key url" : "Correct the path"),
    ]);
    expect(ops.taken[0]).toMatchObject({ event: "test", node: "node-a" });
  });

  test("a target hears of the beginning and the end before the power goes, and then of the return", () => {
    expect(atPowerOff.events).toEqual(["test", "begun", "ended"]);
    const result = {
      outcome: "degraded",
      stoppedPods: 2,
      killedPods: { count: 1, names: [`${s.namespace}/stubborn`] },
    };
    const each = { node: "node-a", late: false, authorization: `Basic ${btoa("hush-user:hush-word")}` };
    expect(ops.taken.slice(1)).toMatchObject([
      { ...each, event: "begun", time: report.startedAt, shutdown: { reason: "<!channel> kernel" } },
      { ...each, event: "ended", result },
      { ...each, event: "back", result, rebooted: true, ready: true },
    ]);
  });

  test("one that was down gets the same after the boot, in order, and marked as late", () => {
    expect(chat.taken.slice(1).map(({ text }) => text)).toEqual([
      expect.stringMatching(/^Late notice, from .* is shutting down[^]*\nReason: `&lt;!channel&gt; kernel`$/),
      expect.stringMatching(/^Late notice, from .* has ended: degraded[^]*\nKilled pods: `test-\d\/stubborn`\n/),
      expect.stringMatching(/^`node-a` has booted and is back in service/),
    ]);
  });

  test("a lookup that hangs for minutes holds up neither the lock nor the halt", () => {
    expect(dns.unanswered).toBeGreaterThan(0);
    expect(s.host("UNLOCKED") - s.host("SHUTDOWN") - report.durationMs).toBeLessThan(5000);
    expect(s.host("OFF") - s.host("UNLOCKED")).toBeLessThan(14_000);
  });

  test("an Event names the killed pod at the end, and another after the boot", async () => {
    const naming = (start) => ({
      type: "Warning",
      message: expect.stringMatching(`^${start} .* killed 1 pod .*: ${s.namespace}/stubborn\\. `),
    });
    expect(atPowerOff.killed).toMatchObject([naming("The shutdown")]);
    await expect.poll(killedEvents, { timeout: 10_000 }).toMatchObject([naming("Before this boot, the shutdown")]);
    expect(await s.controlPlane.kubectl(["describe", "node", "node-a"])).toMatch(/Warning +PodsKilled .*\/stubborn/);
  });

  test("no part of an address is in a log, a report, an Event, the node, the metrics or the kept notices", async () => {
    expect(s.shutdownJournal).toMatch(/not sent.* target=2 .*answered 503/);
    expect(JSON.parse(atPowerOff.kept).outboxes.map(({ waiting }) => waiting.length)).toEqual([0, 2, 2, 2]);
    const places = [
      s.shutdownJournal,
      await s.journal(),
      await s.node.sh("journalctl --no-pager; busybox wget -qO- http://127.0.0.1:10263/metrics"),
      keptReports(s.node),
      await s.controlPlane.get("/api/v1/events"),
      await s.node.object(),
      atPowerOff.kept,
      tried,
    ];
    expect(JSON.stringify(places).match(/.{0,80}hush-.{0,80}/g)).toBeNull();
  });

  test("a power cut is told of after the boot, and nothing is told twice", async () => {
    await s.node.cutPower();
    await s.boot();
    await waitFor("the notice", () => ops.taken.length >= 5);
    expect(ops.events()).toEqual(["test", "begun", "ended", "back", "unclean"]);
    expect(await killedEvents()).toHaveLength(1);
  });
});
