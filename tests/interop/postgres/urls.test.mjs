// The URLs that hosted databases and ORMs hand out, each aimed at a server of our own.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { after, test } from "node:test";
import { TLSSocket } from "node:tls";
import { exits, gateWorkspace } from "../../support/command.mjs";
import {
  behindPgBouncer,
  certificate,
  startPostgres,
} from "../../support/postgres.mjs";

/** It leads to 127.0.0.1, but is a name like any other to the command. */
const ELSEWHERE = "127.1";
const ours = certificate({ after }, `IP:127.0.0.1,DNS:${ELSEWHERE}`);
const servers = await Promise.all(
  [undefined, ours].map((tls) => startPostgres({ tls })),
);
after(() => Promise.all(servers.map((each) => each.remove())));
const [plain, secure] = await Promise.all(
  servers.map((each) => each.newDatabase()),
);
const space = gateWorkspace({ after });

const CONNECTED = /there is no chain/;
const environment = (url, more) => ({
  env: {
    GOVERNED_TOOLS_DATABASE_URL: url,
    PGPASSWORD: undefined,
    HOME: space.path(""),
    ...more,
  },
});
const said = async (url, more) =>
  (await space.run(["export"], environment(url, more))).stderr;
const urlOf = (
  { port, name, password },
  query = "",
  { scheme = "postgres", host = "127.0.0.1" } = {},
) =>
  `${scheme}://gate:${password}@${host}:${port}/${name}${query && `?${query}`}`;

const [folder, { password, port, name }] = [servers[0].socketFolder, plain];
for (const [source, url] of Object.entries({
  Neon: urlOf(secure, "sslmode=require&channel_binding=require", {
    scheme: "postgresql",
  }),
  "Supabase on Vercel": urlOf(secure, "sslmode=require&supa=base-pooler.x"),
  "Vercel for Prisma": urlOf(
    secure,
    "pgbouncer=true&connect_timeout=15&sslmode=require",
  ),
  RDS: urlOf(secure, `sslmode=verify-full&sslrootcert=${ours.file}`, {
    host: ELSEWHERE,
  }),
  "Heroku for Node": urlOf(secure, "sslmode=no-verify", { host: ELSEWHERE }),
  DigitalOcean: urlOf(secure, "sslmode=require", { host: ELSEWHERE }),
  Azure: `postgresql://127.0.0.1:${secure.port}/${secure.name}?user=gate&password=${secure.password}&ssl=true&application_name=a@b`,
  "Cloud SQL": `postgresql://gate:${password}@/${name}?host=${folder}&port=${port}`,
  "Cloud SQL for Prisma": `postgresql://gate:${password}@localhost:${port}/${name}?host=${folder}/&schema=public`,
  "Cloud SQL for pg8000": `postgresql+pg8000://gate:${password}@/${name}?unix_sock=${folder}/.s.PGSQL.${port}`,
  "libpq, for a socket": urlOf(plain, "", { host: encodeURIComponent(folder) }),
  Prisma: urlOf(
    plain,
    "schema=public&connection_limit=5&pool_timeout=2&socket_timeout=5",
  ),
  "Prisma with TLS": urlOf(
    secure,
    `sslmode=require&sslaccept=strict&sslcert=${ours.file}`,
  ),
  SQLAlchemy: urlOf(secure, "ssl=require", { scheme: "postgresql+asyncpg" }),
  Rails: urlOf(plain, "pool=5&encoding=unicode"),
  libpq: urlOf(
    secure,
    "target_session_attrs=read-write&gssencmode=disable&keepalives_idle=30&client_encoding=utf8&",
  ),
})) {
  test(`the URL of ${source} connects`, async () =>
    assert.match(await said(url), CONNECTED));
}

test("what a parameter demands is held to", async () => {
  const readOnly = "options=-c%20default_transaction_read_only%3Don";
  for (const [url, outcome, variables] of [
    [urlOf(plain, "channel_binding=require"), /channel_binding=require/],
    [urlOf(plain), /channel_binding=require/, { PGCHANNELBINDING: "require" }],
    [urlOf(plain, "channel_binding=prefer"), CONNECTED],
    [urlOf(plain, "require_auth=scram-sha-256"), CONNECTED],
    [urlOf(plain, "require_auth=!password,!md5,!none"), CONNECTED],
    [
      urlOf(plain, "require_auth=md5"),
      /require_auth=md5, but the server asks for scram/,
    ],
    [urlOf(plain, "ssl=true"), /does not support SSL/],
    [urlOf(plain, `target_session_attrs=read-write&${readOnly}`), /only reads/],
    [
      urlOf(secure, "sslmode=require&sslaccept=strict"),
      /self.signed certificate/,
    ],
    [urlOf(secure), /PGGSSENCMODE must be/, { PGGSSENCMODE: "require" }],
  ]) {
    assert.match(await said(url, variables), outcome, url);
  }
});

test("on another machine the server must prove its name, unless the URL says otherwise", async () => {
  const away = (database, query) => urlOf(database, query, { host: ELSEWHERE });
  assert.match(
    await said(away(secure)),
    /self.signed.*sslrootcert=FILE.*sslmode=require.*sslmode=disable/s,
  );
  assert.match(
    await said(away(secure), { NODE_EXTRA_CA_CERTS: ours.file }),
    CONNECTED,
  );
  assert.match(await said(away(secure, `sslrootcert=${ours.file}`)), CONNECTED);
  assert.match(
    await said(urlOf(secure, `sslrootcert=${ours.file}`, { host: "127.0.1" })),
    /does not match/,
  );
  assert.match(await said(away(plain, "sslmode=disable")), CONNECTED);
  assert.match(await said(away(plain), { PGSSLMODE: "prefer" }), CONNECTED);
  assert.match(await said(urlOf(plain, "", { host: "localhost" })), CONNECTED);
  const mistyped = away(
    secure.with({ password: "wrong" }),
    `sslrootcert=${ours.file}`,
  );
  assert.doesNotMatch(await said(mistyped), /sslmode=disable/);
});

test("a missing password is named, and is no reason to weaken TLS", async () => {
  const url = urlOf(secure.with({ password: "" }), `sslrootcert=${ours.file}`, {
    host: ELSEWHERE,
  });
  const problem = await said(url);
  assert.match(problem, /PGPASSWORD/);
  assert.doesNotMatch(problem, /sslmode=disable/);
});

function message(type, ...parts) {
  const whole = Buffer.concat([
    Buffer.from(`${type}\0\0\0\0`),
    ...parts.map((part) => Buffer.from(part)),
  ]);
  whole.writeUInt32BE(whole.length - 1, 1);
  return whole;
}
const asksFor = (code, text = "") => message("R", [0, 0, 0, code], text);
const LETS_IN = Buffer.concat([asksFor(0), message("Z", "I")]);
const SSL_REQUEST_BYTES = 8;

/** A server that is not ours. It answers each message with the next of `answers`, and keeps what it hears. */
async function impostor(t, { hasTls, answers }) {
  const heard = [];
  const answer = (socket) => {
    const left = [...answers];
    socket.on("error", () => {});
    socket.on("data", (bytes) => {
      if (bytes.length === SSL_REQUEST_BYTES) {
        socket.write(hasTls ? "S" : "N");
        if (hasTls)
          answer(
            new TLSSocket(socket.removeAllListeners("data"), {
              isServer: true,
              ...ours,
            }),
          );
        return;
      }
      heard.push(bytes.toString("latin1"));
      if (left.length > 0) socket.write(left.shift());
      else socket.end();
    });
  };
  const server = createServer(answer).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  return {
    port: server.address().port,
    name: "gate",
    password: "hunter2",
    heard,
  };
}

test("a server on another machine that declines TLS never gets the password", async (t) => {
  const server = await impostor(t, { hasTls: false, answers: [asksFor(3)] });
  assert.match(
    await said(urlOf(server, "", { host: ELSEWHERE })),
    /does not support SSL.*sslmode=disable/s,
  );
  assert.deepEqual(server.heard, []);
});

const BOUND = asksFor(10, "SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0");
for (const [what, answers, refusal = /channel_binding=require/] of [
  ["asks for the password in clear", [asksFor(3)]],
  ["asks for its MD5", [asksFor(5, "salt")]],
  ["offers SCRAM without binding", [asksFor(10, "SCRAM-SHA-256\0\0")]],
  ["asks for nothing", [LETS_IN]],
  ["begins with binding, and then asks for the password", [BOUND, asksFor(3)]],
  ["begins with binding, and proves nothing", [BOUND, LETS_IN]],
  [
    "makes its proof up",
    [BOUND, Buffer.concat([asksFor(12, "v=AAAA"), LETS_IN])],
    /SASL/,
  ],
]) {
  test(`channel_binding=require refuses a server that ${what}`, async (t) => {
    const server = await impostor(t, { hasTls: true, answers });
    assert.match(
      await said(urlOf(server, "sslmode=require&channel_binding=require")),
      refusal,
    );
    assert.equal(server.heard.length, answers.length);
    assert.doesNotMatch(server.heard.join(), /hunter2|SELECT/);
  });
}

test("schema says where the tables are, also behind PgBouncer", async (t) => {
  const pooled = await behindPgBouncer(await servers[0].newDatabase());
  t.after(pooled.remove);
  await pooled.query('CREATE SCHEMA "My TENANT"');
  const url = urlOf(
    pooled,
    "pgbouncer=true&connection_limit=1&schema=My%20TENANT",
  );
  exits(0, await (await space.serve([], environment(url))).stop());
  exits(
    0,
    await space.run(
      ["store", "rollover", "--out", "closed.json"],
      environment(url),
    ),
  );
  const schemas = await pooled.query(
    "SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'governed%'",
  );
  assert.deepEqual(schemas, [{ schemaname: "My TENANT" }]);
  assert.match(await said(urlOf(pooled)), CONNECTED);
  await assert.rejects(
    space.serve([], environment(urlOf(pooled, "schema=lost"))),
    /schema "lost" does not exist/,
  );
  await assert.rejects(
    space.serve([], environment(urlOf(pooled, "schema=a'b"))),
    /schema.*no quote/,
  );
});
