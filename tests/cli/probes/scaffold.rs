//! Project templates.

use serde_json::{Value, json};

use super::call;
use crate::support::bench::Bench;
use crate::support::home::Run;
use crate::support::output::assert_holds;

#[test]
fn every_template_is_listed_and_written_under_the_folders_name() {
    let bench = Bench::default();
    let templates = bench.rows(&["scaffold"]);
    assert_eq!(templates.len(), 4);
    for name in templates.iter().map(|row| row["name"].as_str().unwrap()) {
        let folder = format!("{name}/My \"Shop\"");
        for row in bench.rows(&["scaffold", name, &folder]) {
            let path = row["path"].as_str().unwrap();
            let text = bench.read(path);
            assert!(!text.is_empty() && !text.contains("{{name}}"), "{path}");
            if path.ends_with(".json") {
                serde_json::from_str::<Value>(&text).expect(path);
            }
        }
        assert!(
            bench
                .read(format!("{folder}/README.md"))
                .starts_with("# my-shop\n")
        );
        assert!(bench.has(format!("{folder}/.gitignore")));
    }
    bench
        .run(&["scaffold", "static-landng"])
        .failure(2, "did you mean `static-landing`");
}

#[test]
fn nothing_is_written_if_anything_would_be_overwritten() {
    let bench = Bench::default();
    bench.write("styles.css", "mine");
    std::os::unix::fs::symlink("nowhere", bench.project.join("README.md")).unwrap();
    bench
        .run(&["scaffold", "static-landing"])
        .failure(1, "overwrite README.md, styles.css");
    assert_eq!(bench.read("styles.css"), "mine");
    assert!(!bench.has("index.html") && !bench.has("nowhere"));
}

#[test]
fn the_tool_needs_the_edit_permission_and_can_be_rewound() {
    let scaffold = || {
        [call(
            "scaffold",
            json!({"template": "static-landing", "path": "site"}),
        )]
    };
    Bench::default()
        .attempt(&[], scaffold())
        .0
        .failure(1, "needs approval");

    let bench = Bench::default();
    let results = bench.turn(&["--allowed-tools", "edit"], scaffold());
    assert_holds(&results[0], "Created site/index.html");
    bench.run(&["rewind", "--last"]).success();
    assert!(!bench.has("site"));
}

#[test]
#[ignore = "needs npm, and typescript and @types/node under $KIMBHO_TEST_NODE"]
fn the_command_line_template_builds_and_passes_its_tests() {
    let bench = Bench::default();
    bench.run(&["scaffold", "node-cli-typescript"]).success();
    let packages = std::env::var("KIMBHO_TEST_NODE").unwrap() + "/node_modules";
    std::os::unix::fs::symlink(packages, bench.project.join("node_modules")).unwrap();
    let run = Run::of(bench.program("npm").args(["test", "--no-update-notifier"])).success();
    assert_holds(&run.stdout, "pass 1");
}
