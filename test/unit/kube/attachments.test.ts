import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { KubeNodeApi } from "../../../src/kube/node-api.ts";
import { FakeClock } from "../support/fake-node.ts";

const { signal } = new AbortController();
const idOf = (handle) => `kubernetes.io/csi/d^${handle}`;
const nameOf = (handle) => `csi-${createHash("sha256").update(`${handle}dnode`).digest("hex")}`;

/** `attachments` maps a handle to the status code of its VolumeAttachment. */
function ask(handles, listed, attachments) {
  const asked = [];
  const request = async ({ path }) => {
    if (path.endsWith("/nodes/node"))
      return { status: { volumesAttached: listed.map((name) => ({ name: idOf(name) })) } };
    const handle = handles.find((candidate) => path.endsWith(`/volumeattachments/${nameOf(candidate)}`));
    asked.push(handle);
    const statusCode = attachments[handle] ?? 404;
    if (statusCode !== 200) throw Object.assign(new Error(String(statusCode)), { statusCode });
  };
  return {
    asked,
    answer: new KubeNodeApi({ request }, "node", new FakeClock()).stillAttached(handles.map(idOf), signal),
  };
}

test("a volume is attached until it has left the node's list and its VolumeAttachment is gone", async () => {
  const { answer } = ask(["listed", "detaching", "gone", "forbidden"], ["listed"], { detaching: 200, forbidden: 403 });
  expect(await answer).toEqual([idOf("listed"), idOf("detaching")]);
});

test("a failure is not taken for a detach", async () => {
  await expect(ask(["a"], [], { a: 500 }).answer).rejects.toThrow("500");
});

test("of many, none is read after the batch that has one still attached", async () => {
  const handles = Array.from({ length: 30 }, (_, index) => `h${index}`);
  const { answer, asked } = ask(handles, [], { h9: 200 });
  expect([await answer, asked]).toEqual([["h9", ...handles.slice(16)].map(idOf), handles.slice(0, 16)]);
});
