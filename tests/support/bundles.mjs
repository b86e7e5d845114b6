// Makes signed bundles with node:crypto and the official canonical JSON, so that nothing in them comes from our core.

import { createHash, generateKeyPairSync, hash, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import {
  canonicalJson,
  GENESIS_PREFIX,
  nodeCrypto,
  verifyBundle,
} from "@makerchecker/proof-verifier";

const { publicKey, privateKey } = generateKeyPairSync("ed25519");
export const signerPem = publicKey.export({ type: "spki", format: "pem" });

const INSTANCE_ID = "5d0f6c1e-8a53-4c0b-9f6e-2b7d1a9c4e30";
const TIME = "2026-01-01T00:00:00.000Z";

export const recordedBundle = (name) =>
  readFileSync(
    new URL(`../recordings/makerchecker/bundles/${name}`, import.meta.url),
    "utf8",
  );

export const officialVerdict = (text, options) =>
  verifyBundle(JSON.parse(text), nodeCrypto, options);

/** The manifest with `changes`, signed by this module's key. */
export function resigned(manifest, changes) {
  const {
    publicKeyPem: _key,
    signature: _signature,
    ...fields
  } = { ...manifest, ...changes };
  const signature = sign(
    null,
    Buffer.from(canonicalJson(fields)),
    privateKey,
  ).toString("base64");
  return { ...fields, publicKeyPem: signerPem, signature };
}

export function eventHash(event) {
  const hashed = {
    id: event.id,
    occurredAt: event.occurred_at,
    actor: event.actor,
    eventType: event.event_type,
    entityType: event.entity_type,
    entityId: event.entity_id,
    runId: event.run_id,
    payload: event.payload,
    prevHash: event.prev_hash,
  };
  return hash("sha256", canonicalJson(hashed));
}

/** Holds no events, so it can write a chain of any length. */
export class ChainWriter {
  #count = 0;
  #head = hash("sha256", GENESIS_PREFIX + INSTANCE_ID);
  #digest = createHash("sha256");

  append(payload) {
    this.#count += 1;
    const event = {
      seq: String(this.#count),
      id: `00000000-0000-4000-8000-${String(this.#count).padStart(12, "0")}`,
      occurred_at: TIME,
      actor: {
        id: "7c9e6679-7425-40de-944b-e07fc1f90ae7",
        name: "ap-bot",
        type: "agent",
      },
      event_type: "proxy.check.allowed",
      entity_type: "proxy_session",
      entity_id: "16fd2706-8baf-433b-82eb-8c7fada847da",
      run_id: null,
      payload,
      prev_hash: this.#head,
    };
    this.#head = event.hash = eventHash(event);
    this.#digest.update(this.#count > 1 ? `\n${this.#head}` : this.#head);
    return event;
  }

  manifest() {
    return resigned({
      bundleKind: "full",
      schemaVersion: 1,
      instanceId: INSTANCE_ID,
      exportedAt: TIME,
      runId: null,
      count: this.#count,
      firstSeq: "1",
      lastSeq: String(this.#count),
      headHash: this.#head,
      eventHashesDigest: this.#digest.copy().digest("hex"),
    });
  }
}

export function bundleOf(payloads) {
  const chain = new ChainWriter();
  const events = payloads.map((payload) => chain.append(payload));
  return { manifest: chain.manifest(), events };
}
