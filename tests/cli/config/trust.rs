//! What a project's own files may set.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::layers::get;
use crate::support::home::Home;

const PROJECT: &str = r#"
model = "local/theirs"
approval_mode = "auto"
status_line = "./show"
providers.local.base_url = "http://127.0.0.1:1/v1"
[permission.bash]
"git *" = "allow"
"git push *" = "deny"
"#;

fn is_obeyed(home: &Home, flags: &[&str]) -> bool {
    get(home, "approval_mode", flags, &[]).0 == "auto"
}

fn project() -> Home {
    let home = Home::default();
    home.write(".kimbho/config.toml", PROJECT);
    home
}

#[test]
fn an_untrusted_project_can_only_tighten() {
    let home = project();
    home.configure("sandbox_mode = 'read-only'");
    home.write(
        ".kimbho/config.local.toml",
        "sandboxMode = 'workspace-write'\ntheme = '{env:HOME}'",
    );
    let listed = home.run(&["config", "list"]).success();
    let from_project: Vec<_> = listed
        .stdout
        .lines()
        .filter(|line| line.contains("/.kimbho/"))
        .collect();
    let from_project: Vec<_> = from_project
        .iter()
        .filter_map(|line| line.split("  #").next())
        .collect();
    assert_eq!(
        from_project,
        [
            "model = \"local/theirs\"",
            "permission.bash.\"git push *\" = \"deny\""
        ]
    );
    assert_eq!(listed.stderr.matches("kimbho trust").count(), 1);
    assert!(
        listed
            .stderr
            .contains("approval_mode, status_line, providers, permission in .kimbho/config.toml")
    );
    assert!(is_obeyed(&home, &["--project-config"]));
    assert!(!is_obeyed(&home, &[]));
}

#[test]
fn trust_lasts_until_what_it_covers_changes() {
    let home = project();
    assert!(
        home.run(&["trust", "--show"])
            .success()
            .stdout
            .contains("status_line = \"./show\"")
    );
    assert!(!is_obeyed(&home, &[]));
    home.run(&["trust"]).success();
    let record = home.kimbho.join("data/trust.toml").metadata().unwrap();
    assert_eq!(record.permissions().mode() & 0o777, 0o600);

    home.write(
        ".kimbho/config.toml",
        format!("# A note.\n{}", PROJECT.replace("theirs", "other")).replace('\n', "\r\n"),
    );
    assert!(is_obeyed(&home, &[]));
    for (file, content) in [
        (
            ".kimbho/config.toml",
            &*PROJECT.replace("./show", "./other"),
        ),
        (
            ".kimbho/config.toml",
            &PROJECT
                .replace("./show", "./other")
                .replace("\"git push *\" = \"deny\"", ""),
        ),
        (".kimbho/config.local.toml", "shell_prefix = './wrap'"),
        (".mcp.json", r#"{"mcpServers": {"a": {"command": "a"}}}"#),
        (".claude/settings.json", r#"{"hooks": {"Stop": []}}"#),
    ] {
        home.write(file, content);
        assert!(!is_obeyed(&home, &[]), "{file}");
        assert!(home.run(&["trust"]).success().stdout.contains(file));
        assert!(is_obeyed(&home, &[]), "{file}");
    }
    home.run(&["trust", "--revoke"]).success();
    assert!(!is_obeyed(&home, &[]));
}

#[test]
fn trust_covers_a_path_and_its_worktrees_but_no_copy() {
    let home = project();
    home.git(&["add", "."]);
    home.git(&["commit", "-qm", "settings"]);
    home.write(".kimbho/config.local.toml", "shell_prefix = 'mine'");
    home.run(&["trust"]).success();
    home.git(&["worktree", "add", "-q", ".kimbho/worktrees/side"]);
    home.git(&["clone", "-q", ".", "../copy"]);
    assert!(is_obeyed(&home, &["-w", ".kimbho/worktrees/side"]));
    assert_eq!(
        get(
            &home,
            "shell_prefix",
            &["-w", ".kimbho/worktrees/side"],
            &[]
        )
        .0,
        "mine"
    );
    assert!(!is_obeyed(&home, &["-w", "../copy"]));
}

#[test]
fn the_users_own_change_needs_no_trust_and_grants_none_to_others() {
    let home = Home::default();
    home.run(&["config", "set", "--local", "approval_mode", "auto"])
        .success();
    assert!(is_obeyed(&home, &[]));
    assert!(
        !home
            .git(&["status", "--short", "-uall"])
            .contains("config.local.toml")
    );

    let stranger = project();
    stranger
        .run(&["config", "set", "--project", "theme", "dark"])
        .success();
    assert!(!is_obeyed(&stranger, &[]));
}

#[test]
fn a_broken_rule_of_an_untrusted_project_is_still_an_error() {
    let home = Home::default();
    home.write(".kimbho/config.toml", "[permission]\nbash = 'dney'\n");
    home.run(&["config", "list"])
        .failure(1, ".kimbho/config.toml:2");
}

#[test]
fn a_projects_link_does_not_redirect_a_save() {
    let home = Home::default();
    home.write("../elsewhere/config.toml", "");
    symlink("../elsewhere", home.project.join(".kimbho")).unwrap();
    home.run(&["config", "set", "--project", "theme", "dark"])
        .failure(1, "leaves the project");
    assert_eq!(home.read("../elsewhere/config.toml"), "");
}
