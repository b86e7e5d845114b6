# A coding agent that works in /srv/app. Try it with: governed-tools policy test policy.test.yaml
skills:
  fetch-url@1: {}
  read-file@1: {}
  read-files@1: {}
  write-file@1: {}
  move-file@1: {}
  query@1: {}
  bash@1: {}
roles:
  developer:
    grants: [fetch-url@1, read-file@1, read-files@1, write-file@1, move-file@1, query@1, bash@1]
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
    fetch-url@1: [url]
    read-file@1: [path]
    read-files@1: [paths]
    write-file@1: [path, content]
    move-file@1: [source, destination]
    query@1: [sql]
    bash@1: [command]

rules:
  # A rule reads only the fields that it names. This one keeps out a proxy, a cwd or an env.
  - id: known-fields
    unless: args.all(field, field in values.fields[skill])
    effect: deny
    reason: The call has a field that this tool is not known to take.

  # The tool must follow no redirect, since the rule sees only the first URL.
  - id: known-hosts
    skills: [fetch-url]
    unless: >
      url(args.url).getScheme() == "https"
      && url(args.url).getHostname() in values.hosts
      && url(args.url).getPort() in ["", "443"]
    effect: deny
    reason: Only api.example.com and status.example.com can be fetched, over HTTPS.

  # Each tool has its paths in other fields. A rule cannot see a symbolic link, so the tools must
  # follow none that leaves the project.
  - id: stay-in-the-project
    skills: [read-file, read-files, write-file, move-file]
    unless: >
      (skill == "move-file@1" ? [args.source, args.destination] : skill == "read-files@1" ? args.paths : [args.path])
      .all(p, path(p).within(values.project)
        && !path(p).glob("**/.env/**") && !path(p).glob("**/.env.*") && !path(p).glob("**/*.pem"))
    effect: deny
    reason: Files stay inside /srv/app, and .env and *.pem files are out of bounds.

  # Git runs programs that its config names, so "git status" is harmless only while the agent cannot
  # write that config. Moving the project's own folder would take .git along.
  - id: leave-git-alone
    skills: [write-file, move-file]
    when: >
      (skill == "move-file@1" ? [args.source, args.destination] : [args.path])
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
