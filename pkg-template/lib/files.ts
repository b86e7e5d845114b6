// Tells the core what is at a path of this machine. `Links::find` in the core does the walking.
import type * as NodeFs from "node:fs";

type FileSystem = Pick<
  typeof NodeFs,
  "lstatSync" | "readdirSync" | "readlinkSync"
>;

/** What is at a path, in the form that src/js/host.rs reads. */
type Entry = { target: string } | "plain" | "missing" | "unreadable";

/** The longest name that a file system takes, and the shortest path that a system refuses. */
const NAME_LENGTH = 255;
const PATH_BYTES = 1024;

/** Other names have only one spelling. Three ASCII characters are the normal form of another character. */
const HAS_OTHER_SPELLINGS = /[^\0-\x7f]|[K;`]/;

let loadFileSystem: () => FileSystem | undefined = () => undefined;

/** @internal Each runtime's entry says how it gets `node:fs`. Where there is none, nothing is a link. */
export function useFileSystem(load: () => FileSystem | undefined): void {
  loadFileSystem = load;
}

const isWindows = () => globalThis.process?.platform === "win32";
const lastName = (path: string) =>
  path.slice(path.lastIndexOf(isWindows() ? "\\" : "/") + 1);

/** To POSIX, `C:\a` is no absolute path. Much that starts with a slash is a file's content, such as a comment. */
const mayExist = (path: string) =>
  (path.startsWith("/") || isWindows()) && lastName(path).length <= NAME_LENGTH;

/**
 * Returns whether the error proves that nothing is at the path. A file may well
 * be at one that is too long to ask about.
 */
function isAbsence(error: unknown, path: string): boolean {
  const { code } = error as { code?: string };
  if (code === "ENAMETOOLONG")
    return new TextEncoder().encode(path).length < PATH_BYTES;
  return code === "ENOENT" || code === "ENOTDIR";
}

/** @internal Serves one check, so nothing that it remembers can grow stale. */
export class FileReader {
  /** For each folder that was listed, its names by their normal form. */
  private readonly listings = new Map<string, Map<string, string>>();
  /** What is at each path that was found under another spelling. */
  private readonly respelled = new Map<string, string>();

  entry(path: string): Entry {
    try {
      const fs = loadFileSystem();
      if (!fs || !mayExist(path)) return "missing";
      const found = this.find(fs, path);
      if (!found) return "missing";
      if (!found.isLink) return "plain";
      const target = fs.readlinkSync(found.path);
      // Bytes that are not UTF-8 were replaced, so the target would lead the walk to another file.
      return target.includes("\ufffd") ? "unreadable" : { target };
    } catch (error) {
      return isAbsence(error, path) ? "missing" : "unreadable";
    }
  }

  /** Some tools, such as MCP's file server, open a name of the same Unicode normal form if the given one is missing. */
  private find(
    fs: FileSystem,
    written: string,
  ): { path: string; isLink: boolean } | undefined {
    const name = lastName(written);
    const writtenFolder = written.slice(0, written.length - name.length);
    const folder = this.respelled.get(writtenFolder) ?? writtenFolder;
    let path = folder + name;
    let stats = fs.lstatSync(path, { throwIfNoEntry: false });
    if (!stats && !isWindows() && HAS_OTHER_SPELLINGS.test(name)) {
      const twin = this.listing(fs, folder).get(name.normalize());
      if (twin === undefined) return undefined;
      path = folder + twin;
      stats = fs.lstatSync(path, { throwIfNoEntry: false });
    }
    if (path !== written) this.respelled.set(`${written}/`, `${path}/`);
    return stats && { path, isLink: stats.isSymbolicLink() };
  }

  private listing(fs: FileSystem, folder: string): Map<string, string> {
    const names =
      this.listings.get(folder) ??
      new Map(fs.readdirSync(folder).map((name) => [name.normalize(), name]));
    this.listings.set(folder, names);
    return names;
  }
}
