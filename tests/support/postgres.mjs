// A real PostgreSQL and PgBouncer on loopback, and a relay that can delay or break what passes through it.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import {
  chownSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { pgbouncer, postgresql } from "../../scripts/tools.mjs";
import { scratchFolder } from "./programs.mjs";

const HOST = "127.0.0.1";
const NOBODY = 65_534;
/** Both servers refuse to run as root. */
const OWNER = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};

/** Gives what `attempt` first gives that is truthy, trying again after a failure too. */
export async function eventually(attempt, patienceMs = 30_000) {
  for (const deadline = Date.now() + patienceMs; ; await sleep(50)) {
    const outcome = await attempt().then(
      (value) => ({ value }),
      (error) => ({ error }),
    );
    if (outcome.value) return outcome.value;
    if (Date.now() > deadline)
      throw outcome.error ?? new Error(`it never came true: ${attempt}`);
  }
}

async function listening(server) {
  await once(server.listen(0, HOST), "listening");
  return server.address().port;
}

async function freePort() {
  const server = createServer();
  const port = await listening(server);
  await once(server.close(), "close");
  return port;
}

function ownedFolder() {
  const folder = mkdtempSync(join(tmpdir(), "governed-tools-postgres-"));
  const own = (path) => OWNER.uid && chownSync(path, OWNER.uid, OWNER.gid);
  own(folder);
  function write(name, content) {
    const path = join(folder, name);
    writeFileSync(path, content, { mode: 0o600 });
    own(path);
    return path;
  }
  return { folder, write };
}

/** Starts a server, waits until `answers` does, and gives a function that ends it with a signal. */
async function launch(program, args, options, answers) {
  const child = spawn(program, args, {
    stdio: ["ignore", "ignore", "pipe"],
    ...options,
  });
  let log = "";
  child.stderr.on("data", (chunk) => {
    log = (log + chunk).slice(-4000);
  });
  const ended = once(child, "exit");
  const stop = (signal) => {
    child.kill(signal);
    return ended;
  };
  await eventually(answers).catch(async (cause) => {
    await stop("SIGQUIT");
    throw new Error(`${program} did not start:\n${log}`, { cause });
  });
  return stop;
}

/** A database as it is reached at one port. */
function databaseAt({ port, user = "gate", password, name }) {
  const url = `postgres://${user}@${HOST}:${port}/${name}`;
  const settings = {
    host: HOST,
    port,
    user,
    password,
    database: name,
    ssl: false,
  };
  return {
    name,
    port,
    password,
    /** Without the password. */
    url,
    /** For the command. */
    env: { GOVERNED_TOOLS_DATABASE_URL: url.replace("@", `:${password}@`) },
    with: (changes) => databaseAt({ port, user, password, name, ...changes }),
    pool(t, options) {
      const pool = new pg.Pool({ ...settings, ...options });
      t.after(() => pool.end());
      return pool;
    },
    async query(text, values) {
      const client = new pg.Client(settings);
      await client.connect();
      return (await client.query(text, values).finally(() => client.end()))
        .rows;
    },
  };
}

/** A certificate for these names, such as "IP:127.0.0.1", that is its own authority. */
export function certificate(t, names) {
  const folder = scratchFolder(t, tmpdir());
  const [file, keyFile] = [join(folder, "cert"), join(folder, "key")];
  const request = [
    "req",
    "-x509",
    "-newkey",
    "rsa:2048",
    "-nodes",
    "-keyout",
    keyFile,
    "-out",
    file,
  ];
  const subject = ["-subj", "/CN=test", "-addext", `subjectAltName=${names}`];
  execFileSync("openssl", [...request, ...subject], { stdio: "pipe" });
  return {
    cert: readFileSync(file, "utf8"),
    key: readFileSync(keyFile, "utf8"),
    file,
  };
}

/** A new cluster, with fsync on. `tls` is the server's `{ cert, key }`, as PEM. */
export async function startPostgres({ tls } = {}) {
  const [bin, { folder, write }, port, password] = [
    postgresql(),
    ownedFolder(),
    await freePort(),
    randomUUID(),
  ];
  const [data, options] = [join(folder, "data"), { ...OWNER, cwd: folder }];
  const layout = [
    "--encoding=UTF8",
    "--locale=C",
    "--no-sync",
    "--auth=scram-sha-256",
    "--username=gate",
  ];
  execFileSync(
    join(bin, "initdb"),
    [...layout, `--pwfile=${write("password", password)}`, data],
    options,
  );
  const settings = [
    `port=${port}`,
    `listen_addresses=${HOST}`,
    `unix_socket_directories=${folder}`,
    "fsync=on",
  ];
  if (tls) {
    settings.push(
      "ssl=on",
      `ssl_cert_file=${write("cert", tls.cert)}`,
      `ssl_key_file=${write("key", tls.key)}`,
    );
  }
  const admin = databaseAt({ port, password, name: "postgres" });
  let [stop, databases] = [undefined, 0];
  const server = {
    socketFolder: folder,
    async start() {
      const args = [
        "-D",
        data,
        ...settings.flatMap((setting) => ["-c", setting]),
      ];
      stop = await launch(join(bin, "postgres"), args, options, () =>
        admin.query("SELECT 1"),
      );
    },
    /** Ends every connection and shuts down in good order. */
    stop: () => stop("SIGINT"),
    /** Ends at once, so that the next start recovers from the write-ahead log. */
    crash: () => stop("SIGQUIT"),
    /** Keeps a copy of the stopped server's files, and gives a function that puts it back. */
    snapshot() {
      execFileSync("cp", ["-Rp", data, `${data}.earlier`], options);
      return () => {
        rmSync(data, { recursive: true });
        execFileSync("mv", [`${data}.earlier`, data], options);
      };
    },
    async newDatabase(clauses = "") {
      const name = `gate_${++databases}`;
      await admin.query(
        `CREATE DATABASE ${name} TEMPLATE template0 ${clauses}`,
      );
      return admin.with({ name });
    },
    async remove() {
      await server.crash();
      rmSync(folder, { recursive: true });
    },
  };
  await server.start();
  return server;
}

/** The database behind PgBouncer in transaction mode, which passes two connections round among all clients. */
export async function behindPgBouncer(database) {
  const [{ folder, write }, port, { program, env }] = [
    ownedFolder(),
    await freePort(),
    pgbouncer(),
  ];
  const settings = write(
    "pgbouncer.ini",
    `[databases]
* = host=${HOST} port=${database.port}
[pgbouncer]
listen_addr = ${HOST}
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = ${write("users", `"gate" "${database.password}"\n`)}
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
`,
  );
  const pooled = database.with({ port });
  const args = [...(OWNER.uid ? ["-u", "nobody"] : []), settings];
  const stop = await launch(program, args, { env, cwd: folder }, () =>
    pooled.query("SELECT 1"),
  );
  const remove = () =>
    stop("SIGKILL").then(() => rmSync(folder, { recursive: true }));
  return { ...pooled, remove };
}

/**
 * The database behind a relay. `relay.intercept(text, act)` hands the next message to the server that holds
 * `text` to `act(bytes, { client, server })`, instead of passing it on, and resolves when it has.
 */
export async function behindRelay(database, { delayMs = 0 } = {}) {
  const sockets = new Set();
  let trap;
  const relay = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: HOST, port: database.port, noDelay: true });
    for (const [socket, other] of [
      [client, server],
      [server, client],
    ]) {
      sockets.add(socket);
      socket
        .on("error", () => {})
        .on("close", () => sockets.delete(socket) && other.end());
    }
    server.pipe(client);
    client.on("data", (bytes) => {
      if (trap && bytes.includes(trap.text))
        trap.spring(bytes, { client, server });
      else if (delayMs > 0) setTimeout(() => server.write(bytes), delayMs);
      else server.write(bytes);
    });
  });
  const intercept = (text, act) =>
    new Promise((resolve) => {
      const spring = (bytes, ends) => {
        trap = undefined;
        resolve(act(bytes, ends));
      };
      trap = { text, spring };
    });
  function remove() {
    relay.close();
    for (const socket of sockets) socket.destroy();
  }
  return {
    ...database.with({ port: await listening(relay) }),
    intercept,
    remove,
  };
}
