import { useEffect, useId, useState } from "preact/hooks";
import { count, fileSize } from "../format.js";
import { Text } from "../parts/text.js";

/** A key file is about a hundred bytes. This much of a wrong file is enough for it to be refused. */
const MAX_KEY_BYTES = 4096;

/** Clears the input, so that choosing the same file again counts as a change. */
function takeFiles(
  input: HTMLInputElement,
  use: (files: [File, ...File[]]) => void,
) {
  const [first, ...rest] = input.files ?? [];
  if (first) use([first, ...rest]);
  input.value = "";
}

export const sizeOf = (files: File[]): number =>
  files.reduce((sum, { size }) => sum + size, 0);

export function FileDrop({
  files,
  onFiles,
}: {
  files: File[];
  onFiles(files: File[]): void;
}) {
  const [isOver, setOver] = useState(false);
  // The whole window takes the drop. Otherwise a near miss would open the file in place of the console.
  useEffect(() => {
    const controller = new AbortController();
    function follow(event: DragEvent) {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setOver(event.type === "dragover");
      const dropped = [...event.dataTransfer.files];
      if (event.type === "drop" && dropped.length > 0) onFiles(dropped);
    }
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      addEventListener(type, follow, { signal: controller.signal });
    }
    return () => controller.abort();
  }, [onFiles]);

  const [file] = files;
  const title = files.length > 1 ? count(files.length, "file") : file?.name;
  return (
    <label class={isOver ? "drop over" : "drop"}>
      <input
        type="file"
        class="unseen"
        multiple
        onChange={(event) => takeFiles(event.currentTarget, onFiles)}
      />
      <strong>
        <Text of={title ?? "Drop a file here"} />
      </strong>
      <span class="hint">
        {file
          ? `${fileSize(sizeOf(files))} · drop or choose another file`
          : "or choose a file, or several bundles of one gate"}
      </span>
    </label>
  );
}

export function EarlierField({
  file,
  onFile,
}: {
  file: File | undefined;
  onFile(file: File | undefined): void;
}) {
  return (
    <div class="actions">
      <label class="link">
        <input
          type="file"
          class="unseen"
          onChange={(event) =>
            takeFiles(event.currentTarget, ([file]) => onFile(file))
          }
        />
        Compare with an earlier bundle
      </label>
      {file && (
        <>
          <Text of={file.name} />
          <button
            type="button"
            class="button small"
            onClick={() => onFile(undefined)}
          >
            Remove
          </button>
        </>
      )}
    </div>
  );
}

export function KeyField({
  label,
  value,
  onChange,
}: {
  label: string;
  value: string;
  onChange(key: string): void;
}) {
  const id = useId();
  const load = async (file: File) =>
    onChange(await file.slice(0, MAX_KEY_BYTES).text());
  return (
    <div class="field key-field">
      <div class="spread">
        <label for={id}>{label}</label>
        <label class="link">
          <input
            type="file"
            class="unseen"
            onChange={(event) =>
              takeFiles(event.currentTarget, ([file]) => load(file))
            }
          />
          Load a key
        </label>
      </div>
      <textarea
        id={id}
        rows={4}
        spellcheck={false}
        placeholder="PEM, or 64 hex digits"
        value={value}
        onInput={(event) => onChange(event.currentTarget.value)}
      />
    </div>
  );
}
