import { expect, test } from "vitest";
import { parse } from "yaml";
import { serve } from "../unit/support/temporary.ts";
import { useBuiltCli } from "./built-cli.ts";

const { cli, file, folder } = useBuiltCli();

const notifyTest = (notify, ...flags) =>
  cli(["notify", "test", "--node-name=node-1", "--config", file("config.yaml", { notify }), ...flags]);

async function startReceiver() {
  const { port, requests } = await serve(({ url }, response) => response.writeHead(url === "/ok" ? 200 : 404).end(url));
  return { requests, at: (path) => `http://localhost:${port}/${path}` };
}

test("it sends each target one notice in its format, and exits 0", async () => {
  const { requests, at } = await startReceiver();
  const urlFile = `${folder}/${file("url", `${at("ok")}\n`)}`;
  expect(await notifyTest([{ url: at("ok") }, { urlFile, format: "json" }])).toEqual({
    status: 0,
    stdout: "Target 1 (slack): sent.\nTarget 2 (json): sent.\n",
    stderr: "",
  });
  expect(requests.map(({ body }) => body.event ?? body.text).sort()).toEqual([
    expect.stringContaining("test notice from kubelet-shutdown-agent on `node-1`"),
    "test",
  ]);
});

test.each(["json", "yaml"])("one that fails makes it exit 1, and -o %s says what to do", async (format) => {
  const { at } = await startReceiver();
  const { status, stdout } = await notifyTest([{ url: at("hush") }, { url: at("ok") }], "-o", format);
  const problem = "the receiver answered 404, no such webhook";
  const targets = [
    { target: 1, format: "slack", sent: false, problem, fix: "Copy the address again, or make a new webhook." },
    { target: 2, format: "slack", sent: true },
  ];
  expect([status, parse(stdout)]).toEqual([1, { sent: false, targets, needsReload: false }]);
});

test("with no target it exits 2, and says what to write", async () => {
  const { status, stdout, stderr } = await notifyTest([], "-o", "json");
  expect([status, JSON.parse(stdout).sent, stderr]).toEqual([2, false, expect.stringContaining("notify: [{url:")]);
});
