//! `kimbho init`.

use crate::support::home::Home;

fn init(home: &Home) -> String {
    home.run(&["init"]).success();
    home.read("AGENTS.md")
}

#[test]
fn it_lists_the_real_commands_and_folders() {
    let home = Home::default();
    home.write("Cargo.toml", "[workspace]\n");
    home.write(
        "Makefile",
        "CC := cc\r\n.PHONY: docs\r\ndocs: ## Build the manual\r\n\ttrue\r\n",
    );
    home.write(
        "web/package.json",
        "\u{feff}{\"scripts\": {\"test\": \"vitest\", \"dev\": \"vite\"}}",
    );
    home.write("web/pnpm-lock.yaml", "");
    home.write("src/net/mod.rs", "");
    home.write(
        ".github/workflows/ci.yml",
        "steps:\n  - run: ./check.sh --all\n",
    );
    home.write(".gitignore", "out/");
    home.write("out/a.js", "");
    let written = init(&home);
    for line in [
        "- `cargo test --workspace`: run the tests\n",
        "- `make docs`: Build the manual\n",
        "- `cd web && pnpm test`: runs `vitest`\n",
        "- `./check.sh --all`: run by CI\n",
        "- `src/`: .rs files; holds net/\n",
    ] {
        assert!(written.contains(line), "{line} in {written}");
    }
    assert!(
        !written.contains("out/") && !written.contains("CC"),
        "{written}"
    );
    assert_eq!(init(&home), written);
}

#[test]
fn it_updates_its_own_lines_and_keeps_a_persons() {
    let home = Home::default();
    home.write("AGENTS.md", "Be brief. Test with `make test`.");
    home.write("Makefile", "test:\nold:\n");
    home.write("AGENTS.md", init(&home) + "\nA last word.\n");
    home.write("Makefile", "test:\nnew:\n");
    let updated = init(&home);
    assert!(
        updated.starts_with("Be brief. Test with `make test`.\n\n")
            && updated.ends_with("\nA last word.\n")
    );
    assert!(
        updated.contains("make new") && !updated.contains("make old"),
        "{updated}"
    );
    assert_eq!(updated.matches("make test").count(), 1);

    home.write(
        "AGENTS.md",
        updated.replace("the new target", "slow; ask first"),
    );
    home.write("Makefile", "test:\nnew:\nnewer:\n");
    let edited = init(&home);
    assert!(
        edited.contains("- `make new`: slow; ask first\n") && edited.contains("make newer"),
        "{edited}"
    );
    assert_eq!(init(&home), edited);
}

#[test]
fn a_new_file_imports_the_claude_file_that_it_would_hide() {
    let home = Home::default();
    home.write("CLAUDE.md", "Be brief.");
    assert_eq!(init(&home), "# project\n\n@CLAUDE.md\n");
}

#[test]
fn it_does_not_write_through_a_link_out_of_the_project() {
    let home = Home::default();
    home.write("../notes.md", "Mine.");
    home.write("go.mod", "");
    std::os::unix::fs::symlink("../notes.md", home.project.join("AGENTS.md")).unwrap();
    home.run(&["init"]).failure(1, "outside the project");
    assert_eq!(home.read("../notes.md"), "Mine.");
}
