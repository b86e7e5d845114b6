// Feeds evidence to the core in small chunks, so that its memory does not grow with the file.
import type {
  BundleVerdict,
  Evidence,
  SeriesVerdict,
} from "../generated/core.js";
import { escapeLoneSurrogates } from "./json-text.js";
import { core } from "./wasm.js";

/** @internal */
export type { SeriesVerdict };

/** JSON text, its bytes, a Blob or File, a web or Node stream, or the parsed value. */
export type EvidenceSource = string | object;

export interface VerifyProgress {
  /** The bytes read so far. */
  bytes: number;
  events: number;
}

export interface VerifyBundleOptions {
  /** The signer's key, as SPKI PEM or 64 hex digits. Without it, any signer passes. */
  expectedPublicKeyPem?: string | undefined;
  /**
   * A bundle that this one must extend. If it does not, `failedSeq` says where
   * the two part.
   */
  earlier?: EvidenceSource | undefined;
  /**
   * Called as the source is read. If it throws, verification stops and rejects
   * with that error.
   */
  onProgress?: ((progress: VerifyProgress) => void) | undefined;
}

export interface VerifyEvidenceOptions
  extends Pick<VerifyBundleOptions, "earlier" | "onProgress"> {
  /** The key of the bundle's or the receipt's signer, as SPKI PEM or 64 hex digits. */
  publicKey?: string | undefined;
  /** The key of a capsule's audit chain. */
  auditPublicKey?: string | undefined;
}

const CHUNK_LENGTH = 2 ** 16;

const has = (value: unknown, method: PropertyKey) =>
  typeof Object(value)[method] === "function";

/** Reads through a reader, because not every browser supports `for await` on a stream. */
async function* read(stream: ReadableStream) {
  const reader = stream.getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read())
      yield next.value;
  } finally {
    await reader.cancel();
  }
}

function piecesOf(source: unknown): AsyncIterable<unknown> | unknown[] {
  if (has(source, "stream")) return read((source as Blob).stream());
  if (has(source, "getReader")) return read(source as ReadableStream);
  return has(source, Symbol.asyncIterator)
    ? (source as AsyncIterable<unknown>)
    : [source];
}

const numbersAreFinite = (value: unknown): boolean =>
  typeof value === "object"
    ? Object.values(value ?? {}).every(numbersAreFinite)
    : typeof value !== "number" || Number.isFinite(value);

/** A value that JSON cannot hold is no evidence. `stringify` alone would pass Infinity off as null. */
function textOf(parsed: unknown): string {
  try {
    // An object's members have no order that its holder would think to keep.
    const ordered = Object.hasOwn(Object(parsed), "revealed")
      ? {
          revealed: undefined,
          revealedSubjects: undefined,
          ...(parsed as object),
        }
      : parsed;
    return (numbersAreFinite(parsed) && JSON.stringify(ordered)) || "null";
  } catch {
    return "null";
  }
}

function bytesOf(piece: unknown): Uint8Array | undefined {
  if (ArrayBuffer.isView(piece))
    return new Uint8Array(piece.buffer, piece.byteOffset, piece.byteLength);
  const isBuffer =
    Object.prototype.toString.call(piece) === "[object ArrayBuffer]";
  return isBuffer ? new Uint8Array(piece as ArrayBuffer) : undefined;
}

function* chunksOf(piece: unknown): Generator<Uint8Array> {
  const whole =
    bytesOf(piece) ??
    (typeof piece === "string" ? escapeLoneSurrogates(piece) : textOf(piece));
  for (let at = 0; at < whole.length; at += CHUNK_LENGTH) {
    // A slice of text may split a surrogate pair, whose halves then travel as escapes.
    yield typeof whole === "string"
      ? new TextEncoder().encode(
          escapeLoneSurrogates(whole.slice(at, at + CHUNK_LENGTH)),
        )
      : whole.subarray(at, at + CHUNK_LENGTH);
  }
}

/**
 * V8 frees a stream's spent buffers when it collects, and it collects when the heap fills, which the
 * core never makes it do. Without some garbage in proportion, 64 MB of buffers would pile up.
 */
const encourageCollection = (bytes: number) => new Array(bytes >> 5);

/** A handle of the core that takes evidence in chunks. `finish` frees it. */
interface ChunkReader<Result> {
  push(chunk: Uint8Array): boolean;
  events(): number;
  finish(): Result;
  free(): void;
}

async function feed(
  verifier: ChunkReader<unknown>,
  source: unknown,
  onProgress: VerifyBundleOptions["onProgress"],
) {
  let bytes = 0;
  for await (const piece of piecesOf(source)) {
    for (const chunk of chunksOf(piece)) {
      if (!verifier.push(chunk)) return;
      bytes += chunk.length;
      encourageCollection(chunk.length);
      onProgress?.({ bytes, events: verifier.events() });
    }
  }
}

async function readThrough<Result>(
  verifier: ChunkReader<Result>,
  source: unknown,
  onProgress: VerifyBundleOptions["onProgress"],
): Promise<Result> {
  try {
    await feed(verifier, source, onProgress);
  } catch (error) {
    verifier.free();
    throw error;
  }
  return verifier.finish();
}

/** A handle of the core that takes several sources, and says which it wants next. */
interface SourcesReader<Result> extends ChunkReader<Result> {
  wants(): number | undefined;
  end(): void;
}

async function* chunksOfAll(source: unknown) {
  for await (const piece of piecesOf(source)) yield* chunksOf(piece);
}

/** @internal `open` gives the source at a place, anew each time that it is read. */
export async function readAsWanted<Result>(
  verifier: SourcesReader<Result>,
  open: (place: number) => unknown,
  onProgress: VerifyBundleOptions["onProgress"],
): Promise<Result> {
  const reading = new Map<number, AsyncGenerator<Uint8Array, void>>();
  let bytes = 0;
  try {
    for (let at = verifier.wants(); at !== undefined; at = verifier.wants()) {
      const chunks = reading.get(at) ?? chunksOfAll(open(at));
      reading.set(at, chunks);
      const { value: chunk } = await chunks.next();
      if (chunk && verifier.push(chunk)) {
        bytes += chunk.length;
        encourageCollection(chunk.length);
        onProgress?.({ bytes, events: verifier.events() });
      } else {
        verifier.end();
        reading.delete(at);
        await chunks.return();
      }
    }
  } catch (error) {
    verifier.free();
    await Promise.allSettled(
      [...reading.values()].map((left) => left.return()),
    );
    throw error;
  }
  return verifier.finish();
}

function readBesideEarlier(
  verifier: SourcesReader<BundleVerdict>,
  source: EvidenceSource,
  { earlier, onProgress }: VerifyBundleOptions,
): Promise<BundleVerdict> {
  return readAsWanted(verifier, (at) => [earlier, source][at], onProgress);
}

const hasEarlier = <Options extends VerifyBundleOptions>(
  options: Options | undefined,
): options is Options & { earlier: EvidenceSource } =>
  options?.earlier !== undefined && options.earlier !== null;

/** Verifies an audit bundle offline. Any content gets a verdict; only a bad option or a failed read rejects. */
export async function verifyBundle(
  source: EvidenceSource,
  options?: VerifyBundleOptions,
): Promise<BundleVerdict> {
  if (hasEarlier(options)) {
    const verifier = core().BundlesHandle.forBundle(options);
    return readBesideEarlier(verifier, source, options);
  }
  const { verdict } = await readThrough<Evidence>(
    core().EvidenceHandle.forBundle(options),
    source,
    options?.onProgress,
  );
  return verdict as BundleVerdict;
}

/** Verifies a bundle, a receipt, a daemon's answer or a capsule, whichever the source turns out to be. */
export async function verifyEvidence(
  source: EvidenceSource,
  options?: VerifyEvidenceOptions,
): Promise<Evidence> {
  if (hasEarlier(options)) {
    const verifier = core().BundlesHandle.forEvidence(options);
    const verdict = await readBesideEarlier(verifier, source, options);
    return { kind: "bundle", verdict };
  }
  return readThrough(
    core().EvidenceHandle.forAnyKind(options),
    source,
    options?.onProgress,
  );
}

/**
 * @internal Verifies `count` bundles as one history. `open` may be asked for a
 * bundle more than once.
 */
export async function verifySeries(
  count: number,
  open: (place: number) => EvidenceSource,
  options: Pick<VerifyEvidenceOptions, "publicKey" | "onProgress">,
): Promise<SeriesVerdict> {
  const verifier = core().BundlesHandle.forSeries(count, options);
  return readAsWanted(verifier, open, options.onProgress);
}
