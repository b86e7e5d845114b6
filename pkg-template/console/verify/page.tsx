import { useContext, useEffect, useState } from "preact/hooks";
import { AccountContext, readsAll } from "../account.js";
import { count, fileSize } from "../format.js";
import { PageHeading } from "../parts/frame.js";
import { Notice } from "../parts/states.js";
import { Text } from "../parts/text.js";
import { SeriesResult } from "./bundle.js";
import { BundleDownloads } from "./download.js";
import { EarlierField, FileDrop, KeyField, sizeOf } from "./inputs.js";
import type { Job, Report } from "./messages.js";
import { NoEvidence, Verdict } from "./verdict.js";

/**
 * This is long enough that typing a key does not start a worker for each
 * letter.
 */
const START_DELAY_MS = 200;

/** Starts again whenever the file or a key changes, so a verdict never outlives what it was about. */
function useVerification(
  files: File[],
  earlier: File | undefined,
  publicKey: string,
  auditPublicKey: string,
): Report | undefined {
  const [report, setReport] = useState<Report>();
  useEffect(() => {
    if (files.length === 0) return undefined;
    setReport({ state: "reading", bytes: 0, events: 0 });
    let worker: Worker | undefined;
    const timer = setTimeout(() => {
      worker = new Worker("console/verify-worker.js", { type: "module" });
      worker.onmessage = ({ data }: MessageEvent<Report>) => setReport(data);
      worker.onerror = () =>
        setReport({
          state: "failed",
          message: "The verifier did not load. Reload the page.",
        });
      const keys = {
        ...(publicKey && { publicKey }),
        ...(auditPublicKey && { auditPublicKey }),
      };
      worker.postMessage({ files, earlier, keys } satisfies Job);
    }, START_DELAY_MS);
    return () => {
      clearTimeout(timer);
      worker?.terminate();
    };
  }, [files, earlier, publicKey, auditPublicKey]);
  return report;
}

export function VerifyPage() {
  const account = useContext(AccountContext);
  const [files, setFiles] = useState<File[]>([]);
  const [earlier, setEarlier] = useState<File>();
  const [key, setKey] = useState("");
  const [auditKey, setAuditKey] = useState("");
  // Of two bundles the first must be the earlier, and a drop has no order.
  const takeFiles = (chosen: File[]) =>
    setFiles(chosen.toSorted((a, b) => a.name.localeCompare(b.name)));
  const report = useVerification(files, earlier, key.trim(), auditKey.trim());

  return (
    <div class="narrow stack">
      <PageHeading title="Verify">
        Check a bundle, receipt or capsule in this browser. Nothing is uploaded.
      </PageHeading>
      {account && readsAll(account.user) && (
        <section class="card padded" aria-label="This gate’s bundles">
          <BundleDownloads />
        </section>
      )}
      <div class="card padded stack">
        <FileDrop files={files} onFiles={takeFiles} />
        <KeyField
          label="Signer’s public key (optional)"
          value={key}
          onChange={setKey}
        />
        {files.length < 2 && (
          <EarlierField file={earlier} onFile={setEarlier} />
        )}
        <details>
          <summary class="hint">A capsule has a second key</summary>
          <KeyField
            label="Audit public key (optional)"
            value={auditKey}
            onChange={setAuditKey}
          />
        </details>
      </div>
      {report?.state === "reading" && (
        <div class="card padded usage">
          <p class="spread">
            <strong>Verifying…</strong>
            <span>
              {count(report.events, "event")} · {fileSize(report.bytes)} read
            </span>
          </p>
          <progress
            // A series may be read more than once, so its end is not known.
            {...(files.length === 1 && {
              value: report.bytes,
              max: sizeOf(earlier ? [...files, earlier] : files),
            })}
            aria-label="Verifying"
          />
        </div>
      )}
      {report?.state === "failed" && (
        <Notice tone="bad">
          <Text of={`Not verified. ${report.message}`} />
        </Notice>
      )}
      <div aria-live="polite">
        {report?.state === "done" && <Verdict {...report} />}
        {report?.state === "series" && (
          <SeriesResult verdict={report.verdict} files={files} />
        )}
        {report?.state === "no_evidence" && <NoEvidence />}
      </div>
    </div>
  );
}
