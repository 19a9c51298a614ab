import type { Api, ApiRequest } from "./client.ts";

/** An API on which nothing can be changed: every write passes authorization and admission, and is not stored. */
export function dryRunOnly(api: Api): Api {
  const harmless = (request: ApiRequest): ApiRequest => {
    // The server ignores the query of a DELETE that has a body, and would really delete.
    if (request.method === "DELETE") throw new Error("a DELETE is never sent as a dry run");
    return request.method === "GET" ? request : { ...request, query: { ...request.query, dryRun: "All" } };
  };
  return {
    request: async (request) => api.request(harmless(request)),
    stream: async (request) => api.stream(harmless(request)),
  };
}
