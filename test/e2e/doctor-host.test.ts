import { expect, test } from "vitest";
import { kuredOn } from "../lab/kured.ts";
import { askAgent } from "./operator.ts";
import { beginScenario, BOTH_FORMS, explainFailures } from "./scenario.ts";

explainFailures();

const HOOK = "/usr/local/bin/lab-hook";
const HOOKS = [
  { name: "own", when: "after-pods", command: ["lab-hook", "hunter2"] },
  { name: "of-the-host", when: "after-pods", command: ["ctr", "version"] },
];

test.each(BOTH_FORMS)(
  "in %s, doctor sees the host's kured, apt, hooks and addresses, and its fixes work",
  async (_, form) => {
    const lost = form.asPod ? { secret: { name: "lost", key: "url" } } : { urlFile: "/etc/lost" };
    const s = await beginScenario({ hooks: HOOKS, notify: [{ url: "http://chat.invalid/hunter2" }, lost] }, form);
    s.afterwards(() => s.node.sh(`rm -f ${HOOK} /etc/apt/apt.conf.d/zz-*`));
    s.node.write(HOOK, "#!/bin/sh\ntouch /run/hook-has-run\n");
    // Only its name and apt's settings count. test/cluster has the real one.
    s.node.write("/usr/bin/unattended-upgrade", "");
    s.node.write(
      "/etc/apt/apt.conf.d/50lab",
      'APT::Periodic::Unattended-Upgrade "1";\nUnattended-Upgrade { Automatic-Reboot "yes"; Automatic-Reboot-Time "03:30"; };\n',
    );
    s.node.write("/etc/systemd/system/apt-daily-upgrade.timer.d/never.conf", "[Timer]\nOnCalendar=\nOnActiveSec=1d\n");
    await s.node.sh(`
    chmod +x /usr/bin/unattended-upgrade
    systemctl unmask apt-daily-upgrade.timer; systemctl start apt-daily-upgrade.timer`);
    await s.start(1, await kuredOn(s.node, "--notify-url=slack://hunter2 --reboot-method signal"));

    const doctor = async () => {
      const { status, checks } = await askAgent(s, "doctor");
      return { status, ...Object.fromEntries(checks.map((check) => [check.id, check])) };
    };
    const warning = (pattern) => ({ result: "warn", message: expect.stringMatching(pattern) });
    const found = await doctor();
    expect(found).toMatchObject({
      status: 0,
      kured: warning(/signal method.*bypasses logind.*still stops/),
      "unattended-upgrades": warning(/at 03:30 .*through logind.*at the same time/),
      notify: warning(/^No notice can go to entry 2 of notify: [^.]*does not exist\.$/),
      hooks: warning(`^Hook own cannot run: ${HOOK} is not executable. A shutdown`),
    });
    expect(JSON.stringify(found)).not.toContain("hunter2");

    for (const id of ["unattended-upgrades", "hooks"]) await s.node.sh(/^ {2}(.*)/m.exec(found[id].fix)[1]);
    expect(await doctor()).toMatchObject({ "unattended-upgrades": { result: "pass" }, hooks: { result: "pass" } });
    expect((await s.node.trySh("test -e /run/hook-has-run")).status).toBe(1);
  },
);
