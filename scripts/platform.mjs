// All that the scripts do differently on Windows.
import { existsSync } from "node:fs";
import path from "node:path";

const posix = {
  python: "python3",
  venvFolder: "bin",
  /** Where in its folder a conda environment has programs. Node is in the first. */
  condaFolders: ["bin"],
  executable: (name) => name,
  withPath: (folders, env) => ({
    ...env,
    PATH: [...folders, env.PATH].join(":"),
  }),
  find(program, env) {
    const folders = (env.PATH ?? "").split(":").filter(Boolean);
    return folders.map((folder) => path.join(folder, program)).find(existsSync);
  },
  launch: (program, args) => ({ program, args, shell: false }),
};

/** Windows spells the variable `Path`, and a copy of `process.env` does not ignore case as the original does. */
const pathName = (env) =>
  Object.keys(env).find((name) => name.toUpperCase() === "PATH") ?? "PATH";

/** Quotes a word for cmd.exe. Some characters have a meaning there even between quotes. */
function quoted(word) {
  if (/["%\r\n]/.test(word))
    throw new Error(`cmd.exe cannot be given ${JSON.stringify(word)} as text`);
  // The program would take a backslash before the closing quote for an escape.
  return `"${word.replace(/\\+$/, "$&$&")}"`;
}

/** `exists` is a parameter so that this can be tested on any system. */
export function windows(exists = existsSync) {
  function find(program, env) {
    const folders = (env[pathName(env)] ?? "").split(";").filter(Boolean);
    const stems = path.win32.isAbsolute(program)
      ? [program]
      : folders.map((folder) => path.win32.join(folder, program));
    // Beside each `.cmd`, npm puts a POSIX script with no extension, which Windows cannot run.
    return stems
      .flatMap((stem) => [`${stem}.exe`, `${stem}.cmd`])
      .find((file) => exists(file));
  }
  return {
    python: "python",
    venvFolder: "Scripts",
    condaFolders: [".", "Library/bin", "bin"],
    executable: (name) => `${name}.exe`,
    withPath: (folders, env) => ({
      ...env,
      [pathName(env)]: [...folders, env[pathName(env)]].join(";"),
    }),
    find,
    /** npm, and each program that it installs, is a `.cmd` file, which only a shell can start. */
    launch(program, args, env) {
      const file = find(program, env) ?? program;
      if (!file.endsWith(".cmd")) return { program: file, args, shell: false };
      return {
        program: [file, ...args].map(quoted).join(" "),
        args: [],
        shell: true,
      };
    },
  };
}

export const platform = process.platform === "win32" ? windows() : posix;
