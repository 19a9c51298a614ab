import { chmodSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { ConfigError } from "../../../src/config/errors.ts";
import { changeBetween, SettingsInForce } from "../../../src/config/in-force.ts";
import { loadSettings, parseSettings } from "../../../src/config/load.ts";
import { readAddress } from "../../../src/config/notify.ts";
import { FILE_KEYS } from "../../../src/config/schema.ts";
import { toShownForm } from "../../../src/config/show.ts";
import { settingsOf } from "../support/pods.ts";
import { scratchFolder } from "../support/temporary.ts";

const SECRET = "Zq7Xk9";
const ADDRESS = `https://chat.example.com/hooks/${SECRET}`;
const LEAK = new RegExp(SECRET, "i");

/** All that a command could print of this file. An error counts with its causes. */
function toldOf(text) {
  try {
    return JSON.stringify(toShownForm(parseSettings(Buffer.from(text), "c.yaml")));
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    return inspect(error);
  }
}

const addresses = fc.constantFrom(
  ADDRESS,
  `http://${SECRET}.example.com`,
  `HTTPS://user:${SECRET}@a:8443/b`,
  `https://a/b?token=${SECRET}&c=d`,
);

/** @ stands for the address. */
const AS_MEANT = [
  "observeOnly: false\nnotify:\n  - url: @\n    format: json\nmessages: kubelet\n",
  "taints:\n  - a:NoSchedule\nnotify:\n- format: slack\n  url: '@'\n- url: \"@\"\n",
  '{"notify": [{"url": "@"}], "listen": ""}',
  "notify: [{url: @, format: json}]\n",
  "notify:\n  - url: >-\n      @\n",
];
const BELOW_NOTIFY = [
  ...["@", "[@]", "{@}", "{url: @}", "[[@]]", "[{@}]", "[{@: a}]", "[{@: a, @: b}]", "[{url:@}]", "[{url: {@: a}}]"],
  ...["URL", "webhook", "urlFile", "format", "url: a, url", "<<"].map((key) => `[{${key}: @}]`),
].map((value) => `notify: ${value}\n`);
const ELSEWHERE = [
  ...["@\n", "- @\n", "@: a\n", "url:@\n", "url: @\n", "kind: @\n", "notfy: [{@: a, @: b}]\n", "a: *@\n", "a: !@ b\n"],
  ...["kind: A\nnotify: [{url: @}]\n", "config:\n  notify: [{url: @}]\n", "a: 1\n---\nnotify: [{url: @}]\n"],
  ...["@: {shutdownGracePeriod: 1s}\n", "kubelet-arg: [shutdown-grace-period=@, config=@]\n"],
  ...["notify: [{url: &u @}]\nmessages: *u\n", "rules: [{selector: @, tier: etcd}]\n", "rules: [{selector: {@: @}}]\n"],
  ...["name", "when", "command", "timeout"].map((key) =>
    stringify({ hooks: [{ name: "a", when: "after-pods", command: ["x"], [key]: "@" }] }),
  ),
  ...FILE_KEYS.flatMap((key) => ["@", "[@]", "{@: @}", "[{url: @}]"].map((value) => `${key}: ${value}\n`)),
];

test("wherever an address stands in a file, and whatever slips the file has, it is never told", () => {
  const slip = fc.tuple(
    fc.nat(),
    fc.nat(3),
    fc.string({ unit: fc.constantFrom(..."{}[]:-,&*!|>'\"#? \n\t"), maxLength: 2 }),
  );
  const layouts = fc.oneof(...[AS_MEANT, BELOW_NOTIFY, ELSEWHERE].map((some) => fc.constantFrom(...some)));
  const withSlip = (text, [at, cut, extra]) =>
    text.slice(0, at % text.length) + extra + text.slice((at % text.length) + cut);
  fc.assert(
    fc.property(layouts, fc.array(slip, { maxLength: 2 }), addresses, (layout, slips, address) => {
      const text = slips.reduce((text, slip) => withSlip(text, slip) || text, layout).replaceAll("@", address);
      expect(toldOf(text)).not.toMatch(LEAK);
    }),
    { seed: 1, numRuns: 4000 },
  );
});

test.each([`chat.example.com/${SECRET}`, SECRET, `https://a/b,${SECRET}`, `https://a/\n      ${SECRET}`])(
  "below notify, not even the damaged address %j is told",
  (address) => {
    const told = [...AS_MEANT, ...BELOW_NOTIFY].map((layout) => toldOf(layout.replaceAll("@", address)));
    expect(told.filter((text) => LEAK.test(text))).toEqual([]);
  },
);

test("any text is an http or https address, or is refused without being quoted", () => {
  const junk = fc.string({
    unit: fc.constantFrom("https://", "http:", "file://", "a", ..."/:@[]%\\ \n\0#?"),
    maxLength: 4,
  });
  fc.assert(
    fc.property(junk, junk, (before, after) => {
      let address;
      try {
        address = readAddress(before + SECRET + after);
      } catch (error) {
        return void expect([error.name, LEAK.test(inspect(error))]).toEqual(["SyntaxError", false]);
      }
      expect(new URL(address).protocol).toMatch(/^https?:$/);
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test("what config show prints has a placeholder, and cannot be loaded by mistake", () => {
  const shown = toShownForm(settingsOf({ notify: [{ urlFile: "/a" }, { url: ADDRESS, format: "json" }] }));
  expect(shown.notify).toEqual([
    { urlFile: "/a", format: "slack" },
    { url: "<hidden>", format: "json" },
  ]);
  for (const format of [stringify, JSON.stringify])
    expect(toldOf(format(shown))).toMatch(/notify\[1\].url: .*placeholder/);
});

test("a changed address or hook is a change, by name only, and takes no restart", () => {
  const of = (word) =>
    settingsOf({ notify: [{ url: ADDRESS + word }], hooks: [{ name: "a", when: "after-pods", command: [word] }] });
  expect(changeBetween(of("a"), of("b"))).toEqual({ changed: ["hooks", "notify"], restarts: false });
});

test("the saved settings are only their owner's, and give the address and every argument back", async () => {
  const files = ["memory", "disk"].map((name) => join(scratchFolder(), name));
  const text = `notify: [{url: "${ADDRESS}"}]\nhooks: [{name: a, when: after-pods, command: [x, "\\_\\u200b\\r\\n\\t\\U0001F600"]}]`;
  const settings = parseSettings(Buffer.from(text), "c.yaml");
  await new SettingsInForce(...files).save(settings);
  expect(files.map((file) => statSync(file).mode & 0o777)).toEqual([0o600, 0o600]);
  expect(new SettingsInForce(...files).lastGood({})).toEqual(settings);
});

test.each([
  [`notify: [{url: "${ADDRESS}"}]`, 0o644, [/every user may read this file.*0600/]],
  [`notify: [{url: "${ADDRESS}"}]`, 0o640, []],
  ["notify: [{urlFile: /not/there}]", 0o644, []],
  [
    `kind: KubeletConfiguration\nshutdownGracePeriod: 9s\nnotify: [{url: "${ADDRESS}"}]`,
    0o600,
    [/:3: notify: this is ignored/],
  ],
])("%j with mode %i loads, with the warnings %s", (text, mode, expected) => {
  const config = join(scratchFolder(), "c.yaml");
  writeFileSync(config, text);
  chmodSync(config, mode);
  const { warnings } = loadSettings({ config });
  expect(warnings).toEqual(expected.map((warning) => expect.stringMatching(warning)));
  expect(warnings.join()).not.toMatch(LEAK);
});
