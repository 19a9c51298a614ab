// An admission webhook that allows everything. usage: node webhook-server.mjs FOLDER_WITH_CERT_AND_KEY
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";

const [cert, key] = ["cert", "key"].map((name) => readFileSync(`${process.argv[2]}/${name}`));

createServer({ cert, key }, async (request, response) => {
  const { apiVersion, kind, request: review } = await json(request);
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ apiVersion, kind, response: { uid: review.uid, allowed: true } }));
}).listen(8443);
