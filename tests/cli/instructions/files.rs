//! Which instruction files reach the model.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::home::Home;
use crate::support::mock::{Api, Mock, Step, whole_text};

/// Runs one turn that reads `touched`, and gives the last request's text and the warnings.
fn sent(home: &Home, settings: &str, flags: &[&str], touched: &[&str]) -> (String, String) {
    let reads = touched
        .iter()
        .map(|path| Step::call("read", json!({"path": path})));
    let mock = Mock::start(Api::Chat, reads.chain([Step::text("done")]));
    home.configure(&(mock.config() + settings));
    let run = home.run(&[&["run", "hi"], flags].concat()).success();
    (whole_text(&mock.last_request()), run.stderr)
}

/// The words that start with `RULE-`, without that.
fn rules(text: &str) -> Vec<&str> {
    text.split_whitespace()
        .filter_map(|word| word.strip_prefix("RULE-"))
        .collect()
}

#[test]
fn files_come_from_the_widest_to_the_nearest_and_others_stand_in_for_missing_ones() {
    let home = Home::with_files(&[
        ("../home/.claude/CLAUDE.md", "RULE-claude-user"),
        ("../home/.codex/AGENTS.md", "RULE-codex-user"),
        ("../AGENTS.md", "RULE-above"),
        (".claude/rules/deep/style.md", "RULE-rule"),
        ("docs/guide.md", "RULE-glob"),
        ("AGENTS.md", "RULE-root"),
        ("CLAUDE.md", "RULE-hidden"),
        ("CLAUDE.local.md", "RULE-private"),
        ("a/AGENTS.md", "RULE-overridden"),
        ("a/AGENTS.override.md", "RULE-override"),
        ("a/b/AGENTS.md", " \r\n"),
        ("a/b/claude.md", "\u{feff}RULE-near\r\n"),
        ("other/AGENTS.md", "RULE-other"),
    ]);
    let project = ["rule", "glob", "root", "private", "override", "near"];
    let (text, _) = sent(&home, "instructions = ['docs/*.md']", &["-w", "a/b"], &[]);
    assert_eq!(rules(&text), [&["claude-user"], &project[..]].concat());
    home.write(home.kimbho.join("AGENTS.md"), "RULE-user");
    let (text, _) = sent(&home, "instructions = ['**/guide.md']", &["-w", "a/b"], &[]);
    assert_eq!(rules(&text), [&["user"], &project[..]].concat());
}

#[test]
fn a_long_root_file_never_crowds_out_a_nearer_one() {
    let long =
        |kilobytes: usize| format!("{}\nRULE-end", "Mind the gap, é.\n".repeat(kilobytes * 58));
    let home = Home::with_files(&[("AGENTS.md", &long(40)), ("pkg/AGENTS.md", "RULE-near")]);
    assert_eq!(
        rules(&sent(&home, "", &["-w", "pkg"], &[]).0),
        ["end", "near"]
    );
    home.write("AGENTS.md", long(200));
    let (text, warnings) = sent(&home, "", &["-w", "pkg"], &[]);
    assert_eq!(rules(&text), ["near"]);
    assert!(text.contains("AGENTS.md is cut") && warnings.contains("AGENTS.md is cut"));
}

#[test]
fn a_text_is_sent_once_through_links_and_nested_worktrees() {
    let home = Home::with_files(&[("AGENTS.md", "RULE-7"), ("a.txt", "a")]);
    symlink("AGENTS.md", home.project.join("CLAUDE.md")).unwrap();
    symlink("AGENTS.md", home.project.join("CLAUDE.local.md")).unwrap();
    home.git(&["add", "."]);
    home.git(&["commit", "-qm", "rules"]);
    home.git(&["worktree", "add", "-q", ".kimbho/worktrees/side"]);
    home.git(&["worktree", "add", "-q", "beside"]);
    assert_eq!(rules(&sent(&home, "", &[], &["beside/a.txt"]).0), ["7"]);
    home.write("AGENTS.local.md", "RULE-private");
    assert_eq!(rules(&sent(&home, "", &["-w", "beside"], &[]).0), ["7"]);
    assert_eq!(
        rules(&sent(&home, "", &["-w", ".kimbho/worktrees/side"], &[]).0),
        ["7"]
    );
}

#[test]
fn nested_files_and_path_rules_arrive_when_a_tool_touches_their_paths() {
    let home = Home::with_files(&[
        ("web/AGENTS.md", "RULE-web"),
        ("web/app/a.tsx", "a"),
        ("web/app/b.css", "b"),
        ("api/AGENTS.md", "RULE-api"),
        (
            ".claude/rules/ts.md",
            "---\r\npaths: **/*.{ts,tsx}, lib/**\r\n---\r\nRULE-ts",
        ),
        (
            ".claude/rules/css.md",
            "---\npaths:\n  - \"*.css\"\n---\nRULE-css",
        ),
    ]);
    assert!(rules(&sent(&home, "", &[], &[]).0).is_empty());
    assert_eq!(
        rules(&sent(&home, "", &[], &["web/app/a.tsx", "web/app/b.css"]).0),
        ["web", "ts", "css"]
    );
}

#[test]
fn imports_are_followed_once_and_not_from_code() {
    let home = Home::with_files(&[
        (
            "AGENTS.md",
            "RULE-root See @docs/my_a.md. Not `@code.md`, me@code.md or @alice.\n```\n@code.md\n```\n@gone.md",
        ),
        ("docs/my_a.md", "RULE-a (@b.md) @../AGENTS.md"),
        ("docs/b.md", "RULE-b @my_a.md"),
        ("code.md", "RULE-code"),
    ]);
    let (text, warnings) = sent(&home, "", &[], &[]);
    assert_eq!(rules(&text), ["root", "a", "b"]);
    assert!(
        warnings.contains("@gone.md") && !warnings.contains("alice"),
        "{warnings}"
    );
}

#[test]
fn a_project_reaches_outside_files_and_secrets_only_with_consent() {
    let home = Home::with_files(&[
        ("AGENTS.md", "@~/notes/a.md @.env @hidden/c.md @link.md"),
        (
            ".kimbho/config.toml",
            "instructions = ['../home/notes/*.md']\nallow_imports = ['~', '.env']",
        ),
        ("../home/notes/a.md", "RULE-a"),
        ("../home/notes/b.md", "RULE-b"),
        ("../home/notes/id_rsa", "RULE-key"),
        (".env", "RULE-env"),
        (".kimbhoignore", "hidden/"),
        ("hidden/c.md", "RULE-ignored"),
    ]);
    symlink(home.user.join("notes/id_rsa"), home.project.join("link.md")).unwrap();
    symlink(
        home.user.join("notes/b.md"),
        home.project.join("AGENTS.local.md"),
    )
    .unwrap();
    let (text, warnings) = sent(&home, "", &[], &[]);
    assert!(rules(&text).is_empty(), "{text}");
    assert!(
        warnings.contains("outside the project") && warnings.contains("`allow_imports`"),
        "{warnings}"
    );
    assert_eq!(
        rules(&sent(&home, "allow_imports = ['~/notes']", &[], &[]).0),
        ["a", "b"]
    );

    home.write(home.kimbho.join("AGENTS.md"), "@../notes/b.md");
    assert_eq!(rules(&sent(&home, "", &[], &[]).0), ["b"]);
}

#[test]
fn a_file_that_a_read_rule_denies_is_neither_imported_nor_on_the_map() {
    let home = Home::with_files(&[
        ("CLAUDE.md", "RULE-root @private/notes.md @open.txt"),
        ("AGENTS.md", "@CLAUDE.md"),
        ("private/notes.md", "RULE-imported"),
        ("private/linked.md", "RULE-linked"),
        ("open.txt", "RULE-open"),
        ("payroll.py", "def salary_of_chief(): pass"),
        (
            "app.py",
            "from payroll import salary_of_chief\nsalary_of_chief()",
        ),
    ]);
    symlink("private/linked.md", home.project.join("AGENTS.local.md")).unwrap();
    home.run(&["index", "--keywords-only"]).success();
    let denied = "\n[permission.read]\n'private/**' = 'deny'\n'pay*' = 'deny'\n'*.md' = 'deny'";
    let (text, warnings) = sent(&home, denied, &[], &[]);
    assert_eq!(rules(&text), ["root", "open"]);
    assert!(
        text.contains("app.py") && !text.contains("payroll"),
        "{text}"
    );
    assert!(warnings.contains("permission rules"), "{warnings}");
}
