# A coding agent that works in /srv/app. Try it with: governed-tools policy test policy.test.yaml
skills:
  # Claude Code's own tools, for "governed-tools hook".
  bash@1: {}
  read@1: {}
  glob@1: {}
  grep@1: {}
  web-fetch@1: {}
  write@1: {}
  edit@1: {}
  subagent@1: {}
  # Its to-do list, plans and questions, which touch nothing.
  plan@1: {}
  # Tools of your own, or of MCP servers.
  fetch-url@1: {}
  read-file@1: {}
  read-files@1: {}
  write-file@1: {}
  move-file@1: {}
  query@1: {}
roles:
  developer:
    grants:
      - bash@1
      - read@1
      - glob@1
      - grep@1
      - web-fetch@1
      - write@1
      - edit@1
      - subagent@1
      - plan@1
      - fetch-url@1
      - read-file@1
      - read-files@1
      - write-file@1
      - move-file@1
      - query@1
agents:
  coder: { role: developer }

values:
  project: /srv/app
  hosts: [api.example.com, status.example.com]
  # Whole commands, since an option or a file name can make most programs read, write or run anything.
  commands:
    - [pwd]
    - [ls]
    - [ls, -la]
    - [git, status]
    - [git, log, --oneline]
  fields:
    bash@1: [command, description, timeout, run_in_background]
    read@1: [file_path, offset, limit, pages, allow_large]
    glob@1: [pattern, path]
    grep@1:
      [pattern, path, glob, type, output_mode, context, head_limit, offset, multiline, -A, -B, -C, -i, -n, -o]
    web-fetch@1: [url, prompt, offset]
    write@1: [file_path, content]
    edit@1: [file_path, old_string, new_string, replace_all]
    subagent@1: [description, prompt, subagent_type, model, effort, run_in_background, name]
    fetch-url@1: [url]
    read-file@1: [path]
    read-files@1: [paths]
    write-file@1: [path, content]
    move-file@1: [source, destination]
    query@1: [sql]
  # The fields that hold a path.
  paths:
    read@1: [file_path]
    # The hook gives a search with no path the host's current folder.
    glob@1: [path]
    grep@1: [path]
    write@1: [file_path]
    edit@1: [file_path]
    read-file@1: [path]
    write-file@1: [path]
    move-file@1: [source, destination]

rules:
  # A rule reads only the fields that it names. This one keeps out a proxy, an env or a way out of a sandbox.
  - id: known-fields
    when: skill != "plan@1"
    unless: args.all(field, field in values.fields[skill])
    effect: deny
    reason: The call has a field that this tool is not known to take.

  # The tool must follow no redirect, since the rule sees only the first URL.
  - id: known-hosts
    skills: [web-fetch, fetch-url]
    unless: >
      url(args.url).getScheme() == "https"
      && url(args.url).getHostname() in values.hosts
      && url(args.url).getPort() in ["", "443"]
    effect: deny
    reason: Only api.example.com and status.example.com can be fetched, over HTTPS.

  # A path must also pass where its symbolic links lead. A rule cannot see which files a search of a
  # folder opens, so also deny Read(.env) and Read(*.pem) in Claude Code's own permissions.
  - id: stay-in-the-project
    skills: [read, glob, grep, write, edit, read-file, read-files, write-file, move-file]
    unless: >
      (skill == "read-files@1" ? args.paths : values.paths[skill].map(field, args[field]))
      .all(p, path(p).within(values.project)
        && !path(p).glob("**/.env/**") && !path(p).glob("**/.env.*") && !path(p).glob("**/*.pem"))
    effect: deny
    reason: Paths are absolute and stay inside /srv/app, and .env and *.pem files are out of bounds.

  - id: patterns-stay-in-their-folder
    skills: [glob]
    when: args.pattern.matches(r"(^|[{,}])[/~]|\.[{},]*\.|[\\:]")
    effect: deny
    reason: A pattern is relative to its path, and has no "..".

  # A search skips what .gitignore lists, unless its glob matches the file, as "*" or ".e*" would.
  - id: search-only-source-files
    skills: [grep]
    when: has(args.glob)
    unless: >
      args.glob.matches(r"^[\w*/.-]*\.\{?(([cm]?[jt]sx?|json|ya?ml|toml|md|html|css|py|rb|go|rs|java|c|h|cpp|sh|sql),?)+\}?$")
    effect: deny
    reason: A search's glob ends in the extension of a source file, as *.ts does. Otherwise leave it out, or give a type.

  # These files say which hooks and servers run, so a change to them could turn this policy off.
  - id: leave-the-host-alone
    skills: [write, edit, write-file, move-file]
    when: >
      values.paths[skill].exists(field,
        path(args[field]).glob("**/.claude/**") || path(args[field]).glob("**/.mcp.json"))
    effect: deny
    reason: The agent's own settings are changed only by a person.

  # Git runs programs that its config names, so "git status" is harmless only while the agent cannot
  # write that config. Moving the project's own folder would take .git along.
  - id: leave-git-alone
    skills: [write, edit, write-file, move-file]
    when: >
      values.paths[skill].map(field, args[field])
      .exists(p, path(p).glob("**/.git/**") || path(values.project).within(p))
    effect: deny
    reason: The repository's own files are changed only through git.

  # This is a second fence. The first is a database role that can only read.
  - id: only-select
    skills: [query]
    unless: >
      args.sql.lowerAscii().matches(r"^\s*select\s[\w\s,.*()=<>!+%'-]*;?\s*$")
      && !args.sql.lowerAscii().matches(
        r"--|(\b|\d)(into|for|lock|nextval|insert|update|delete|merge|drop|alter|create|truncate|grant|exec|execute)\b")
    effect: deny
    reason: Only one plain SELECT runs, with no comment, INTO or lock.

  # A function can write too, as setval does. So the text before each "(" must end in a listed word
  # or an operator. The added comma lets the text after the last one pass.
  - id: known-sql-functions
    skills: [query]
    unless: >
      (args.sql.lowerAscii() + ",").split("(").all(before,
        before.matches(r"(^|[,=<>+*-])\s*$") || before.matches(
          r"(^|[,=<>+*-]|[\w)']\s)\s*(select|from|where|and|or|not|in|exists|count|sum|min|max|avg|lower)\s*$"))
    effect: deny
    reason: A query may call only count, sum, min, max, avg and lower.

  - id: harmless-commands
    skills: [bash]
    unless: words(args.command) in values.commands
    effect: ask
    reason: Only a few commands run without a person's approval.
