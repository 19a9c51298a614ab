import { expect, test } from "vitest";
import { callHttpPreStop } from "../../../src/runtime/http-pre-stop.ts";
import { preStopOf } from "../../../src/runtime/pre-stop-annotation.ts";
import { serve } from "../support/temporary.ts";

const call = (port, fields = {}, signal = new AbortController().signal) =>
  callHttpPreStop({ secure: false, port, path: "/", headers: [], ...fields }, "127.0.0.1", signal);

test.each([
  ['{"exec":{"command":["a","b"]}}', { kind: "exec", command: ["a", "b"] }],
  ['{"sleep":{"seconds":3}}', { kind: "sleep", ms: 3000 }],
  [
    '{"httpGet":{"port":"web","scheme":"HTTPS","httpHeaders":[null]}}',
    { kind: "http", port: 81, secure: true, path: "/", headers: [] },
  ],
  ['{"httpGet":{"port":"82","host":"h","path":"/x"}}', { kind: "http", port: 82, host: "h", path: "/x" }],
  ...['{"httpGet":{"port":"absent"}}', '{"tcpSocket":{"port":1}}', "{}", "null", "{"].map((text) => [
    text,
    { kind: "invalid" },
  ]),
])("the annotation %s is %j", (text, hook) => {
  const annotations = {
    "io.kubernetes.container.preStopHandler": text,
    "io.kubernetes.container.ports": '[null,{"name":"web","containerPort":81}]',
  };
  expect(preStopOf(annotations)).toMatchObject(hook);
});

test("headers and query arrive, Host is honoured, and an error status is a success", async () => {
  const { port, requests } = await serve((_, response) => response.writeHead(500).end());
  await call(port, {
    path: "stop?now=1",
    headers: [
      ["Host", "app.example"],
      ["X-A", "1"],
      ["x-a", "2"],
    ],
  });
  expect(requests).toMatchObject([
    {
      url: "/stop?now=1",
      headers: {
        host: "app.example",
        "x-a": "1, 2",
        accept: "*/*",
        "user-agent": expect.stringMatching(/^kube-lifecycle\//),
      },
    },
  ]);
});

test("HTTPS that is answered in plain HTTP is asked again without Authorization", async () => {
  const { port, requests } = await serve((_, response) => response.end());
  await call(port, {
    secure: true,
    headers: [
      ["Authorization", "secret"],
      ["X-A", "1"],
    ],
  });
  expect(requests.map(({ headers }) => [headers.authorization, headers["x-a"]])).toEqual([[undefined, "1"]]);
});

test("redirects are followed on the same host only, and not for ever", async () => {
  const { port, requests } = await serve(({ url }, response) => {
    response
      .writeHead(302, {
        location: { "/": "/next", "/next": `http://localhost:${port}/elsewhere`, "/loop": "/loop" }[url],
      })
      .end();
  });
  await call(port);
  expect(requests.map(({ url }) => url)).toEqual(["/", "/next"]);
  await expect(call(port, { path: "/loop" })).rejects.toThrow("10 redirects");
});

test("a hook that hangs is cut off by its signal", async () => {
  const cutOff = new AbortController();
  const { port } = await serve(() => cutOff.abort());
  await expect(call(port, {}, cutOff.signal)).rejects.toThrow("aborted");
});
