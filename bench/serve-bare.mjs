// The least that a server of checks can do: parse the body, and say yes.
import { createServer } from "node:http";

const ID = "00000000-0000-4000-8000-000000000001";
const ANSWERS = {
  sessions: JSON.stringify({ session: { id: ID } }),
  check: JSON.stringify({ allowed: true, checkId: ID }),
  record: JSON.stringify({ ok: true }),
};

const server = createServer((request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    JSON.parse(Buffer.concat(chunks));
    const action = request.url.slice(request.url.lastIndexOf("/") + 1);
    response.setHeader("content-type", "application/json").end(ANSWERS[action]);
  });
});
server.listen(0, "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${server.address().port}`),
);
