use super::{Glob, email, path, url, words};

fn words_of(command: &str) -> Option<Vec<String>> {
    let mut found = Vec::new();
    let read = words(command, &mut |word| {
        found.push(word.into_owned());
        Ok(())
    });
    read.ok().map(|()| found)
}

#[test]
fn a_url_has_its_parts() {
    let read = url("HTTPS://Api.Example.com:8443/a%2Fb/Zürich?q=/../a@b#c").unwrap();
    assert_eq!(
        [read.scheme, read.host, read.port],
        ["HTTPS", "Api.Example.com", "8443"]
    );
    assert_eq!(read.escaped_path(), "/a%2Fb/Z%C3%BCrich");
    assert_eq!(url("http://10.0.0.1?a").unwrap().escaped_path(), "/");
    assert_eq!(url("s3://my_bucket/.../a.").unwrap().host, "my_bucket");
}

#[test]
fn a_url_with_two_readings_is_refused() {
    let hosts = [
        "a.test@b.test",
        "a.test\\@b.test",
        "a.test#@b.test",
        "a.test.",
        "a..test",
        "%61.test",
        "ä.test",
        "",
        "2130706433",
        "127.1",
        "0x7f.0.0.1",
        "010.0.0.1",
        "1.2.3.256",
        "[::1]",
        "a.test:",
        "a.test:080",
        "a.test:65536",
        "a.test\t",
    ];
    hosts
        .iter()
        .for_each(|host| assert!(url(&format!("https://{host}/")).is_none(), "{host}"));
    for path in [
        "/..",
        "/./a",
        "/a/%2e%2E/b",
        "/..%2fb",
        "/a%5c..",
        "/..;/b",
        "/%61dmin",
        "/%zz",
        "/%",
        "/a b",
        "/{a}",
    ] {
        assert!(url(&format!("https://a.test{path}")).is_none(), "{path}");
    }
    for text in [
        "a.test",
        "//a.test",
        "https:a.test",
        "https:/a.test",
        " https://a.test",
        "file://localhost/a",
        "x://A.test",
    ] {
        assert!(url(text).is_none(), "{text}");
    }
}

#[test]
fn an_email_is_one_bare_address() {
    assert_eq!(
        email("O'Neil+a.b@Mail.example.com").unwrap().domain,
        "Mail.example.com"
    );
    let refused = [
        "a@a.test,b@b.test",
        "a@a.test b@b.test",
        "A <a@a.test>",
        "\"a\"@a.test",
        "a@a.test\n",
        "a@b.test@a.test",
        "a%b.test@a.test",
        "b.test!a@a.test",
        "=?x?q?a?=@a.test",
        "a(c)@a.test",
        "a..b@a.test",
        "-oa@a.test",
        "a@localhost",
        "a@[10.0.0.1]",
        "a@10.0.0.1",
        "a@a.test.",
        "é@a.test",
        "@a.test",
        "a@",
    ];
    refused
        .iter()
        .for_each(|text| assert!(email(text).is_none(), "{text}"));
}

#[test]
fn a_path_with_two_readings_is_refused() {
    let refused = [
        "a",
        "~/a",
        "",
        "/a\0",
        r"/a\b",
        "//a/b",
        "/.env ",
        "/.env\"",
        "/a\nb",
        "/.ſsh",
        r"C:\ENV~1",
        r"C:\.env.",
        "C:a",
    ];
    refused
        .iter()
        .for_each(|text| assert!(path(text).is_none(), "{text}"));
    assert_eq!(path("/a/./b/../c~1 d/").unwrap().names(), ["a", "c~1 d"]);
}

#[test]
fn a_glob_matches_the_whole_resolved_path() {
    for (pattern, matching, other) in [
        (
            "**/.env",
            &[
                "/.env",
                "/a/b/.ENV",
                "/a/.env/",
                "/a/.env/b/..",
                r"C:\a\.env",
            ][..],
            &["/a.env", "/.env/a"][..],
        ),
        (
            "**/*.pem",
            &["/a/.pem", "/a/.b.c.PEM"],
            &["/a.pem/b", "/a.pemx"],
        ),
        (
            "/srv/**/a?c/**",
            &["/srv/aéc", "/srv/abc/x/abc/y"],
            &["/srv/ac", "/x/srv/abc", "/srv/a/c"],
        ),
        (
            "/*/a*b*c",
            &["/x/abc", "/x/abcbc"],
            &["/abc", "/x/abcb", r"C:\abc"],
        ),
        (
            r"C:\Users\*\**",
            &["c:/users/me/a"],
            &[r"D:\Users\me", "/C:/Users/me"],
        ),
    ] {
        let matches = |text| Glob::new(pattern).unwrap().matches(&path(text).unwrap());
        matching
            .iter()
            .for_each(|text| assert!(matches(text), "{pattern} {text}"));
        other
            .iter()
            .for_each(|text| assert!(!matches(text), "{pattern} {text}"));
    }
    for pattern in [
        ".env",
        "**.env",
        "/a/../b",
        "**/*.{a,b}",
        "**/[ab]",
        r"**\a",
    ] {
        assert!(Glob::new(pattern).is_err(), "{pattern}");
    }
}

#[test]
fn words_lose_their_quotes() {
    let command = r#" git  'log'"" -n=1 HEAD~1 "a \"b\" \$c \d" '$x; *' a\ b '' é "#;
    assert_eq!(
        words_of(command).unwrap(),
        [
            "git",
            "log",
            "-n=1",
            "HEAD~1",
            r#"a "b" $c \d"#,
            "$x; *",
            "a b",
            "",
            "é"
        ]
    );
}

#[test]
fn a_command_that_does_more_than_run_one_program_is_refused() {
    let tails = [
        "; rm", "&& rm", "| sh", "&", "> a", "< a", "$(rm)", "`rm`", "$A", "\"$A\"", "\"`rm`\"",
        "*", "a?", "[a]", "{a,b}", "~", "a=~", "(a)", "# a", "!a", "\nrm", "\\\nrm", "\r",
        "\u{a0}", "'a", "\"a", "\\", "'\0'", "=ls",
    ];
    tails
        .iter()
        .for_each(|tail| assert_eq!(words_of(&format!("ls {tail}")), None, "{tail}"));
    ["", " ", "''", "A=1 ls", "time rm", "if"]
        .iter()
        .for_each(|text| assert_eq!(words_of(text), None, "{text}"));
}
