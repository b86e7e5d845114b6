import { useContext, useEffect, useState } from "preact/hooks";
import { AccountContext, readsAll } from "../account.js";
import { count, fileSize } from "../format.js";
import { PageHeading } from "../parts/frame.js";
import { Notice } from "../parts/states.js";
import { Text } from "../parts/text.js";
import { BundleDownload } from "./download.js";
import { FileDrop, KeyField } from "./inputs.js";
import type { Job, Report } from "./messages.js";
import { NoEvidence, Verdict } from "./verdict.js";

/**
 * This is long enough that typing a key does not start a worker for each
 * letter.
 */
const START_DELAY_MS = 200;

/** Starts again whenever the file or a key changes, so a verdict never outlives what it was about. */
function useVerification(
  file: File | undefined,
  publicKey: string,
  auditPublicKey: string,
): Report | undefined {
  const [report, setReport] = useState<Report>();
  useEffect(() => {
    if (!file) return undefined;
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
      worker.postMessage({ file, keys } satisfies Job);
    }, START_DELAY_MS);
    return () => {
      clearTimeout(timer);
      worker?.terminate();
    };
  }, [file, publicKey, auditPublicKey]);
  return report;
}

export function VerifyPage() {
  const account = useContext(AccountContext);
  const [file, setFile] = useState<File>();
  const [key, setKey] = useState("");
  const [auditKey, setAuditKey] = useState("");
  const report = useVerification(file, key.trim(), auditKey.trim());

  return (
    <div class="narrow stack">
      <PageHeading
        title="Verify"
        action={account && readsAll(account.user) && <BundleDownload />}
      >
        Check a bundle, receipt or capsule in this browser. Nothing is uploaded.
      </PageHeading>
      <div class="card padded stack">
        <FileDrop file={file} onFile={setFile} />
        <KeyField
          label="Signer’s public key (optional)"
          value={key}
          onChange={setKey}
        />
        <details>
          <summary class="hint">A capsule has a second key</summary>
          <KeyField
            label="Audit public key (optional)"
            value={auditKey}
            onChange={setAuditKey}
          />
        </details>
      </div>
      {file && report?.state === "reading" && (
        <div class="card padded usage">
          <p class="spread">
            <strong>Verifying…</strong>
            <span>
              {count(report.events, "event")} · {fileSize(report.bytes)} of{" "}
              {fileSize(file.size)}
            </span>
          </p>
          <progress
            value={report.bytes}
            max={file.size}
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
        {report?.state === "no_evidence" && <NoEvidence />}
      </div>
    </div>
  );
}
