import { useEffect, useId, useState } from "preact/hooks";
import { fileSize } from "../format.js";
import { Text } from "../parts/text.js";

/** A key file is about a hundred bytes. This much of a wrong file is enough for it to be refused. */
const MAX_KEY_BYTES = 4096;

/** Clears the input, so that choosing the same file again counts as a change. */
function takeFile(input: HTMLInputElement, use: (file: File) => void) {
  const file = input.files?.[0];
  if (file) use(file);
  input.value = "";
}

export function FileDrop({
  file,
  onFile,
}: {
  file: File | undefined;
  onFile(file: File): void;
}) {
  const [isOver, setOver] = useState(false);
  // The whole window takes the drop. Otherwise a near miss would open the file in place of the console.
  useEffect(() => {
    const controller = new AbortController();
    function follow(event: DragEvent) {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setOver(event.type === "dragover");
      const dropped = event.dataTransfer.files[0];
      if (event.type === "drop" && dropped) onFile(dropped);
    }
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      addEventListener(type, follow, { signal: controller.signal });
    }
    return () => controller.abort();
  }, [onFile]);

  return (
    <label class={isOver ? "drop over" : "drop"}>
      <input
        type="file"
        class="unseen"
        onChange={(event) => takeFile(event.currentTarget, onFile)}
      />
      <strong>{file ? <Text of={file.name} /> : "Drop a file here"}</strong>
      <span class="hint">
        {file
          ? `${fileSize(file.size)} · drop or choose another file`
          : "or choose a file"}
      </span>
    </label>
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
            onChange={(event) => takeFile(event.currentTarget, load)}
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
