//! The interface's slash commands, headless.

use serde_json::json;

use crate::support::bench::scripted_with;
use crate::support::home::Home;
use crate::support::mock::{KEY, Step};

#[test]
fn help_lists_each_command_once() {
    let rows = Home::default().rows(&["/help"]);
    let mut names: Vec<_> = rows
        .iter()
        .map(|row| row["name"].as_str().unwrap())
        .collect();
    assert!(
        ["status", "fork", "rewind", "resume"]
            .iter()
            .all(|name| names.contains(name))
    );
    names.dedup();
    assert_eq!(names.len(), rows.len());
}

#[test]
fn status_names_the_model_the_connection_and_the_tools() {
    let (home, _mock) = scripted_with("", []);
    let status = &home.rows(&["/status"])[0];
    assert_eq!(status["model"], "mock/model");
    assert!(
        status["connection"].as_str().unwrap().ends_with(" answers"),
        "{status}"
    );
    assert!(status["tools"].as_str().unwrap().contains("bash"));
}

#[test]
fn the_latest_session_is_renamed_copied_exported_and_diffed() {
    let write = Step::call("write", json!({"path": "new.txt", "content": "fresh\n"}));
    let (home, _mock) = scripted_with(
        "approval_mode = \"accept-edits\"\n",
        [write, Step::text("All done")],
    );
    home.run(&["/copy"]).failure(1, "no session yet");
    home.run(&["run", "make a file"]).success();
    home.run(&["/rename", "Bob's", "-v", "#2"]).success();
    assert_eq!(home.run(&["/copy"]).success().stdout, "All done\n");
    for scope in ["working", "turn"] {
        assert!(
            home.run(&["/diff", scope])
                .success()
                .stdout
                .contains("+fresh")
        );
    }
    home.run(&["/export", "out.md"]).success();
    let exported = home.read("out.md");
    assert!(
        exported.starts_with("# Bob's -v #2\n\n## You\n\nmake a file")
            && exported.ends_with("All done\n"),
        "{exported}"
    );
    home.run(&["/export", "new.txt"])
        .failure(1, "name a new file");
    assert_eq!(home.read("new.txt"), "fresh\n");
}

#[test]
fn feedback_holds_no_key_and_no_home_folder() {
    let (home, _mock) = scripted_with("", []);
    let token = format!("ghp_{}", "aB3dE6".repeat(6));
    let description = format!("it broke in {}/work with {token}", home.user.display());
    let row = &home
        .run(&["/feedback", "--json", &description])
        .success()
        .rows()[0];
    let report = home.read(row["path"].as_str().unwrap());
    assert!(
        report.contains("it broke in ~/work") && !report.contains(&token) && !report.contains(KEY),
        "{report}"
    );
}

#[test]
fn switches_and_the_theme_are_saved() {
    let home = Home::default();
    for command in [
        &["/vim"][..],
        &["/privacy", "on"],
        &["/privacy"],
        &["/theme", "Light"],
    ] {
        home.run(command).success();
    }
    assert_eq!(
        home.read(home.kimbho.join("config.toml")),
        "vim_mode = true\nprivacy_mode = false\ntheme = \"light\"\n"
    );
    home.run(&["/theme", "pink"]).failure(2, "terminal");
}

#[test]
fn a_scope_chooses_the_file_of_an_mcp_server() {
    let home = Home::default();
    for (scope, file) in [
        ("user", home.kimbho.join("config.toml")),
        ("project", ".kimbho/config.toml".into()),
        ("local", ".kimbho/config.local.toml".into()),
    ] {
        home.run(&["mcp", "add", "-s", scope, "tracker", "--", "true", "-s"])
            .success();
        assert!(home.read(&file).contains(r#"["true", "-s"]"#));
        home.run(&["mcp", "remove", "tracker", "--scope", scope])
            .success();
        assert!(!home.read(&file).contains("tracker"));
    }
}
