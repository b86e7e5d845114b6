// Allows every check and takes every record, so that only the client's own cost differs.
import { createServer } from "node:http";

const delayMs = Number(process.argv[2]);
const ALLOW = JSON.stringify({
  allowed: true,
  checkId: "00000000-0000-4000-8000-000000000001",
});

const server = createServer((request, response) => {
  const answer = () =>
    response
      .setHeader("content-type", "application/json")
      .end(request.url.endsWith("/check") ? ALLOW : '{"ok":true}');
  request
    .resume()
    .on("end", () => (delayMs ? setTimeout(answer, delayMs) : answer()));
});
server.listen(0, "127.0.0.1", () =>
  process.send(`http://127.0.0.1:${server.address().port}`),
);
process.on("disconnect", () => process.exit());
