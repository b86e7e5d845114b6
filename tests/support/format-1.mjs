// Copies of the databases in tests/fixtures/format-1, and the means to write more rows of that format.
import {
  createHash,
  createHmac,
  createPrivateKey,
  randomUUID,
} from "node:crypto";
import { copyFileSync, readFileSync } from "node:fs";
import { canonicalJson } from "@makerchecker/proof-verifier";
import { sqliteStore } from "governed-tools";
import * as given from "../fixtures/format-1/options.mjs";
import { openDatabase, scratchDatabasePath } from "./databases.mjs";

/** The statements with which a running process of format 1 adds an event, and signs the head. */
export const INSERT_EVENT =
  "INSERT INTO governed_events (seq, session_id, event, private, seal) VALUES (?, ?, ?, ?, ?)";
export const SET_META =
  "INSERT OR REPLACE INTO governed_meta (key, value) VALUES (?, ?)";

const fixture = (file) =>
  new URL(`../fixtures/format-1/${file}`, import.meta.url);

/** A copy that goes away with the test. */
export function copyOfFormat1(t, name = "plain") {
  const path = scratchDatabasePath(t);
  copyFileSync(fixture(`${name}.sqlite`), path);
  return { path, db: openDatabase(path) };
}

/** The options that a fixture was written with, at the time of its last event. */
export const format1Options = (db, name = "plain") => ({
  store: sqliteStore(db),
  signingKey: given.signingKey,
  policy: given.policy(),
  users: given.users,
  payments: given.payments,
  redact: given.redactors[name],
  now: () => given.endedAt,
});

export const format1Answers = (name) =>
  readFileSync(fixture(`${name}.answers.jsonl`), "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

export const eventRows = (db) =>
  db
    .prepare(
      "SELECT seq, session_id, event, private, seal FROM governed_events ORDER BY seq",
    )
    .all();

const sha256 = (...parts) =>
  parts
    .reduce((hash, part) => hash.update(part), createHash("sha256"))
    .digest();
const seed = createPrivateKey(given.signingKey)
  .export({ type: "pkcs8", format: "der" })
  .subarray(-32);
const sealingKey = sha256("governed-tools row seal:", seed);

/**
 * The values of `INSERT_EVENT` for `count` events that follow the database's last, sealed as docs/store.md says.
 * `describe(id, index)` gives an event's `event_type`, `entity_type`, `entity_id`, `actor` and `payload`.
 */
export function sealedRows(db, count, describe) {
  let last = JSON.parse(
    db
      .prepare("SELECT event FROM governed_events ORDER BY seq DESC LIMIT 1")
      .get().event,
  );
  return Array.from({ length: count }, (_, index) => {
    const seq = Number(last.seq) + 1;
    const id = randomUUID().slice(0, 24) + seq.toString(16).padStart(12, "0");
    const { event_type, entity_type, entity_id, actor, payload } = describe(
      id,
      index,
    );
    const { occurred_at, hash: prev_hash } = last;
    const hashed = canonicalJson({
      id,
      actor,
      payload,
      occurredAt: occurred_at,
      eventType: event_type,
      entityType: entity_type,
      entityId: entity_id,
      runId: null,
      prevHash: prev_hash,
    });
    const hash = sha256(hashed).toString("hex");
    const sessionId = entity_type === "proxy_session" ? entity_id : "";
    const seal = createHmac("sha256", sealingKey)
      .update(`${seq}:${hash}:${sessionId}`)
      .digest("hex");
    const names = { event_type, entity_type, entity_id, run_id: null };
    last = {
      seq: String(seq),
      id,
      occurred_at,
      actor,
      ...names,
      payload,
      prev_hash,
      hash,
    };
    return [seq, sessionId, JSON.stringify(last), "", seal];
  });
}

/** Adds the rows that `sealedRows` gave to a database that is still of format 1. */
export function appendSealed(db, rows) {
  const insert = db.prepare(INSERT_EVENT);
  db.exec("BEGIN");
  for (const row of rows) insert.run(...row);
  db.exec("COMMIT");
}

/** For `sealedRows`: the user `runner` of the fixtures opens a session. */
export const openedSession = (id, index) => ({
  event_type: "proxy.session.opened",
  entity_type: "proxy_session",
  entity_id: id,
  actor: {
    id: "608c5cc3-b535-4737-a644-a714eb8e6158",
    name: "runner@example.test",
    type: "user",
  },
  payload: { externalRef: null, label: `added-${index}`, sessionId: id },
});
