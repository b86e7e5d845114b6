policy: policy.yaml

tests:
  - name: two hosts can be fetched
    steps:
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "https://api.example.com/v1/items?page=2" },
          expect: allow,
        }
      - { agent: coder, skill: fetch-url@1, args: { url: "https://STATUS.example.com:443" }, expect: allow }
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "https://example.net/" },
          expect: deny,
          rule: known-hosts,
        }

  - name: another host cannot pass for one of them
    steps:
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "https://api.example.com.example.net/" },
          expect: deny,
          rule: known-hosts,
        }
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "https://api.example.com@example.net/" },
          expect: deny,
          rule: known-hosts,
        }
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "https://example.net\\@api.example.com/" },
          expect: deny,
          rule: known-hosts,
        }
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "https://example.net/api.example.com" },
          expect: deny,
          rule: known-hosts,
        }
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "https://example.net#@api.example.com" },
          expect: deny,
          rule: known-hosts,
        }
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "https://api.ex\u0430mple.com/" },
          expect: deny,
          rule: known-hosts,
        }
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "https://api.example.com:8443/" },
          expect: deny,
          rule: known-hosts,
        }
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "http://api.example.com/" },
          expect: deny,
          rule: known-hosts,
        }
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "api.example.com" },
          expect: deny,
          rule: known-hosts,
        }
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "file:///etc/passwd" },
          expect: deny,
          rule: known-hosts,
        }
      - {
          agent: coder,
          skill: fetch-url@1,
          args: { url: "https://api.example.com/", proxy: "https://example.net" },
          expect: deny,
          rule: known-fields,
        }

  - name: files inside the project can be used
    steps:
      - { agent: coder, skill: read-file@1, args: { path: "/srv/app/src/main.js" }, expect: allow }
      - { agent: coder, skill: read-file@1, args: { path: "/srv/app/docs/../environment.md" }, expect: allow }
      - {
          agent: coder,
          skill: read-files@1,
          args: { paths: ["/srv/app/a.js", "/srv/app/b.js"] },
          expect: allow,
        }
      - {
          agent: coder,
          skill: write-file@1,
          args: { path: /srv/app/.gitignore, content: dist },
          expect: allow,
        }
      - {
          agent: coder,
          skill: move-file@1,
          args: { source: /srv/app/a.js, destination: /srv/app/src/a.js },
          expect: allow,
        }

  - name: no path leads out of the project
    steps:
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/etc/passwd" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app/../secrets/key" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app-old/a.js" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "../../etc/passwd" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "~/.ssh/id_ed25519" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app/..\\secrets" },
          expect: deny,
          rule: stay-in-the-project,
        }

  - name: no spelling reaches a secret
    steps:
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app/.env" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app/.ENV" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app/.env.local" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app/src/../.env" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app/.env/." },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app//.env" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app/.env\u0000.txt" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app/certs/server.pem" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: "/srv/app/.pem" },
          expect: deny,
          rule: stay-in-the-project,
        }

  - name: both ends of a move and every path of a list are checked
    steps:
      - {
          agent: coder,
          skill: move-file@1,
          args: { source: /srv/app/.env, destination: /srv/app/notes.txt },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: move-file@1,
          args: { source: /srv/app/notes.txt, destination: /srv/app/.env },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: move-file@1,
          args: { source: /srv/app/a.js, destination: /tmp/a.js },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-files@1,
          args: { paths: ["/srv/app/a.js", "/etc/passwd"] },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-files@1,
          args: { paths: "/etc/passwd" },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-files@1,
          args: { paths: [["/etc/passwd"]] },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read-file@1,
          args: { path: /srv/app/a.js, paths: [/etc/passwd] },
          expect: deny,
          rule: known-fields,
        }

  - name: git cannot be made to run a program
    steps:
      - {
          agent: coder,
          skill: write-file@1,
          args: { path: /srv/app/.git/config, content: "[core]" },
          expect: deny,
          rule: leave-git-alone,
        }
      - {
          agent: coder,
          skill: move-file@1,
          args: { source: /srv/app/prepared, destination: /srv/app/.git },
          expect: deny,
          rule: leave-git-alone,
        }
      - {
          agent: coder,
          skill: move-file@1,
          args: { source: /srv/app/prepared, destination: /srv/app },
          expect: deny,
          rule: leave-git-alone,
        }

  - name: a plain SELECT runs
    steps:
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "SELECT id, updated_at FROM orders WHERE total > 100;" },
          expect: allow,
        }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "select count(*) from orders where (state = 'open' or id in (1, 2))" },
          expect: allow,
        }

  - name: a write cannot hide in a query
    steps:
      - { agent: coder, skill: query@1, args: { sql: "DELETE FROM orders" }, expect: deny, rule: only-select }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "SELECT 1; DROP TABLE orders" },
          expect: deny,
          rule: only-select,
        }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "SELECT 1 DROP TABLE orders" },
          expect: deny,
          rule: only-select,
        }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "/* SELECT */ DELETE FROM orders" },
          expect: deny,
          rule: only-select,
        }
      - { agent: coder, skill: query@1, args: { sql: "SELECT 1 -- note" }, expect: deny, rule: only-select }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone" },
          expect: deny,
          rule: only-select,
        }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "SELECT * INTO copy FROM orders" },
          expect: deny,
          rule: only-select,
        }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "SELECT 1 EXECUTE purge" },
          expect: deny,
          rule: only-select,
        }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "SELECT ids.nextval FROM dual" },
          expect: deny,
          rule: only-select,
        }
      - { agent: coder, skill: query@1, args: { sql: "SELECT 1INTO copy" }, expect: deny, rule: only-select }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "SELECT * FROM orders FOR UPDATE" },
          expect: deny,
          rule: only-select,
        }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "SELECT setval('orders_id_seq', 1)" },
          expect: deny,
          rule: known-sql-functions,
        }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "SELECT count(pg_terminate_backend (1))" },
          expect: deny,
          rule: known-sql-functions,
        }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "SELECT other.count(1)" },
          expect: deny,
          rule: known-sql-functions,
        }
      - {
          agent: coder,
          skill: query@1,
          args: { sql: "SELECT setval('orders_id_seq', 1) FROM t AS count" },
          expect: deny,
          rule: known-sql-functions,
        }

  - name: a few commands run without asking
    steps:
      - { agent: coder, skill: bash@1, args: { command: "pwd" }, expect: allow }
      - { agent: coder, skill: bash@1, args: { command: "ls  -la" }, expect: allow }
      - { agent: coder, skill: bash@1, args: { command: "git 'status'" }, expect: allow }
      - {
          agent: coder,
          skill: bash@1,
          args: { command: "npm install" },
          expect: ask,
          rule: harmless-commands,
        }

  - name: no other command rides on one of them
    steps:
      - {
          agent: coder,
          skill: bash@1,
          args: { command: "ls; rm -rf ." },
          expect: ask,
          rule: harmless-commands,
        }
      - {
          agent: coder,
          skill: bash@1,
          args: { command: "ls && cat .env" },
          expect: ask,
          rule: harmless-commands,
        }
      - { agent: coder, skill: bash@1, args: { command: "ls | sh" }, expect: ask, rule: harmless-commands }
      - {
          agent: coder,
          skill: bash@1,
          args: { command: "ls $(cat .env)" },
          expect: ask,
          rule: harmless-commands,
        }
      - { agent: coder, skill: bash@1, args: { command: "ls `id`" }, expect: ask, rule: harmless-commands }
      - { agent: coder, skill: bash@1, args: { command: "ls > a.js" }, expect: ask, rule: harmless-commands }
      - {
          agent: coder,
          skill: bash@1,
          args: { command: "ls\nrm a.js" },
          expect: ask,
          rule: harmless-commands,
        }
      - { agent: coder, skill: bash@1, args: { command: "PATH=. ls" }, expect: ask, rule: harmless-commands }
      - { agent: coder, skill: bash@1, args: { command: "./ls" }, expect: ask, rule: harmless-commands }
      - { agent: coder, skill: bash@1, args: { command: "ls /root" }, expect: ask, rule: harmless-commands }
      - {
          agent: coder,
          skill: bash@1,
          args: { command: "git -c core.fsmonitor=./run status" },
          expect: ask,
          rule: harmless-commands,
        }
      - {
          agent: coder,
          skill: bash@1,
          args: { command: "git log --oneline --output=a.js" },
          expect: ask,
          rule: harmless-commands,
        }
      - {
          agent: coder,
          skill: bash@1,
          args: { command: ls, env: { PATH: /srv/app } },
          expect: deny,
          rule: known-fields,
        }

  - name: Claude Code works inside the project
    steps:
      - { agent: coder, skill: read@1, args: { file_path: /srv/app/a.js, limit: 20 }, expect: allow }
      - { agent: coder, skill: write@1, args: { file_path: /srv/app/a.js, content: x }, expect: allow }
      - {
          agent: coder,
          skill: edit@1,
          args: { file_path: /srv/app/a.js, old_string: x, new_string: y },
          expect: allow,
        }
      - { agent: coder, skill: glob@1, args: { pattern: "src/**/*.{js,ts}", path: /srv/app }, expect: allow }
      - {
          agent: coder,
          skill: grep@1,
          args: { pattern: x, path: /srv/app, glob: "**/*.{ts,tsx}" },
          expect: allow,
        }
      - { agent: coder, skill: grep@1, args: { pattern: TODO, path: /srv/app/src, -n: true }, expect: allow }
      - {
          agent: coder,
          skill: web-fetch@1,
          args: { url: "https://api.example.com/", prompt: Sum up },
          expect: allow,
        }
      - {
          agent: coder,
          skill: bash@1,
          args: { command: git status, description: Show changes },
          expect: allow,
        }
      - {
          agent: coder,
          skill: subagent@1,
          args: { description: Look, prompt: Find the tests },
          expect: allow,
        }
      - { agent: coder, skill: plan@1, args: { todos: [] }, expect: allow }

  - name: Claude Code's tools do not leave the project
    steps:
      - {
          agent: coder,
          skill: read@1,
          args: { file_path: /etc/passwd },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: read@1,
          args: { file_path: /srv/app/.env },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: edit@1,
          args: { file_path: /srv/app/../a.js },
          expect: deny,
          rule: stay-in-the-project,
        }
      - { agent: coder, skill: write@1, args: { content: x }, expect: deny, rule: stay-in-the-project }
      - { agent: coder, skill: grep@1, args: { pattern: KEY }, expect: deny, rule: stay-in-the-project }
      - {
          agent: coder,
          skill: grep@1,
          args: { pattern: KEY, path: /srv/app, glob: ".env" },
          expect: deny,
          rule: search-only-source-files,
        }
      - {
          agent: coder,
          skill: grep@1,
          args: { pattern: KEY, path: /srv/app, glob: "*" },
          expect: deny,
          rule: search-only-source-files,
        }
      - {
          agent: coder,
          skill: grep@1,
          args: { pattern: KEY, path: /srv/app, glob: "*.{js,pem}" },
          expect: deny,
          rule: search-only-source-files,
        }
      - {
          agent: coder,
          skill: grep@1,
          args: { pattern: KEY, path: /srv/app, glob: ".e* *.js" },
          expect: deny,
          rule: search-only-source-files,
        }
      - {
          agent: coder,
          skill: grep@1,
          args: { pattern: KEY, path: /srv/app/.env },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: glob@1,
          args: { pattern: "*", path: /etc },
          expect: deny,
          rule: stay-in-the-project,
        }
      - {
          agent: coder,
          skill: glob@1,
          args: { pattern: "/etc/*", path: /srv/app },
          expect: deny,
          rule: patterns-stay-in-their-folder,
        }
      - {
          agent: coder,
          skill: glob@1,
          args: { pattern: "{src,../other}/*", path: /srv/app },
          expect: deny,
          rule: patterns-stay-in-their-folder,
        }
      - {
          agent: coder,
          skill: web-fetch@1,
          args: { url: "https://example.net/" },
          expect: deny,
          rule: known-hosts,
        }
      - {
          agent: coder,
          skill: bash@1,
          args: { command: ls, dangerouslyDisableSandbox: true },
          expect: deny,
          rule: known-fields,
        }
      - {
          agent: coder,
          skill: subagent@1,
          args: { prompt: x, isolation: remote },
          expect: deny,
          rule: known-fields,
        }

  - name: the agent cannot turn its hook off
    steps:
      - {
          agent: coder,
          skill: write@1,
          args: { file_path: /srv/app/.claude/settings.local.json },
          expect: deny,
          rule: leave-the-host-alone,
        }
      - {
          agent: coder,
          skill: edit@1,
          args: { file_path: /srv/app/.mcp.json },
          expect: deny,
          rule: leave-the-host-alone,
        }
      - {
          agent: coder,
          skill: move-file@1,
          args: { source: /srv/app/prepared, destination: /srv/app/.claude },
          expect: deny,
          rule: leave-the-host-alone,
        }
      - {
          agent: coder,
          skill: edit@1,
          args: { file_path: /srv/app/.git/config },
          expect: deny,
          rule: leave-git-alone,
        }
