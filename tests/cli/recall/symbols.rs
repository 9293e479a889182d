//! Definitions, references and outlines, and the cache behind them.

use super::{cache_files, fields};
use crate::support::home::Home;

/// Also checks that each name of the outline is found as a definition, which takes another path.
#[track_caller]
fn assert_outline(path: &str, source: &str, expected: &[&str]) {
    let home = Home::with_files(&[(path, source)]);
    let outline = ["repo", "outline", path];
    assert_eq!(
        fields(&home, &outline, &["kind", "owner", "name"]),
        expected
    );
    for name in fields(&home, &outline, &["name"]) {
        let found = fields(&home, &["repo", "definitions", &name], &["name"]);
        assert!(found.contains(&name), "{name}");
    }
    let whole = |home| fields(home, &outline, &["name", "line", "end_line", "text"]);
    let saved_on_windows =
        Home::with_files(&[(path, &format!("\u{feff}{}", source.replace('\n', "\r\n")))]);
    assert_eq!(whole(&saved_on_windows), whole(&home));
}

#[test]
fn outlines_rust_and_looks_inside_macros_that_wrap_items() {
    let source = "pub struct Pool<T>(T);\nenum State { Idle }\ntrait Close { fn close(self); }\n\
        impl<T> Pool<T> {\n    pub fn take(&self) { const LOCAL: u8 = 1; }\n}\n\
        cfg_net! {\n    pub fn connect() {}\n}\nmacro_rules! retry { () => {} }\n";
    let expected = [
        "struct Pool",
        "enum State",
        "variant State Idle",
        "interface Close",
        "method Close close",
        "implementation Pool",
        "method Pool take",
        "function connect",
        "macro retry",
    ];
    assert_outline("lib.rs", source, &expected);
}

#[test]
fn outlines_python() {
    let source = "LIMIT: int = 3\nclass Pool:\n    @cached\n    async def take(self):\n        local = 1\n\
        def connect():\n    pass\n";
    let expected = [
        "variable LIMIT",
        "class Pool",
        "method Pool take",
        "function connect",
    ];
    assert_outline("pool.py", source, &expected);
}

#[test]
fn outlines_javascript_and_typescript() {
    let source = "const fs = require('fs');\nfunction Pool() { let local; }\n\
        Pool.prototype.take = function () {};\nexports.connect = () => {};\n";
    assert_outline(
        "pool.js",
        source,
        &["function Pool", "method Pool take", "function connect"],
    );
    let source = "export interface Props { close(): void }\ntype Id = string;\nexport const LIMIT = 3;\n\
        export const View = (props: Props) => <p>hello</p>;\nclass Pool { take = () => {}; }\n";
    let expected = [
        "interface Props",
        "method Props close",
        "type Id",
        "variable LIMIT",
        "function View",
        "class Pool",
        "method Pool take",
    ];
    assert_outline("view.tsx", source, &expected);
}

#[test]
fn outlines_go() {
    let source = "package pool\nconst (\n\tLow, High = 1, 2\n)\ntype Pool[T any] struct{}\n\
        type Closer interface{ Close() }\nfunc (p *Pool[T]) Take() { var local int }\nfunc New() {}\n";
    let expected = [
        "constant Low",
        "constant High",
        "struct Pool",
        "interface Closer",
        "method Closer Close",
        "method Pool Take",
        "function New",
    ];
    assert_outline("pool.go", source, &expected);
}

#[test]
fn outlines_java() {
    let source = "class Pool {\n  static int LIMIT = 3;\n  enum State { IDLE }\n  void take() { int local; }\n}\n";
    let expected = [
        "class Pool",
        "variable Pool LIMIT",
        "enum Pool State",
        "variant State IDLE",
        "method Pool take",
    ];
    assert_outline("Pool.java", source, &expected);
}

#[test]
fn outlines_c_and_cpp() {
    let source = "#define LIMIT 3\ntypedef struct { int size; } pool_t;\nchar *name(void);\n\
        void (*hook)(int);\nstatic pool_t *take(int n) { int local; }\n";
    let expected = [
        "macro LIMIT",
        "type pool_t",
        "prototype name",
        "variable hook",
        "function take",
    ];
    assert_outline("pool.c", source, &expected);
    let source = "namespace net {\nclass Pool { int size() { return 1; } };\n}\n\
        template <class T> T& Box<T>::take() {}\n";
    let expected = [
        "module net",
        "class net Pool",
        "method Pool size",
        "method Box take",
    ];
    assert_outline("pool.cpp", source, &expected);
}

#[test]
fn an_owner_narrows_definitions_and_tests_come_last() {
    let home = Home::with_files(&[
        ("a_test.py", "def close(): pass\n"),
        (
            "src/io.py",
            "class File:\n    def close(self): pass\nclass Pipe:\n    def close(self): pass\n",
        ),
    ]);
    let places = |name| fields(&home, &["repo", "definitions", name], &["path", "line"]);
    assert_eq!(
        places("close"),
        ["src/io.py 2", "src/io.py 4", "a_test.py 1"]
    );
    assert_eq!(places("Pipe.close"), ["src/io.py 4"]);
    assert_eq!(places("File::close()"), ["src/io.py 2"]);
    assert_eq!(places("a_test.close"), ["a_test.py 1"]);
    let cut = home
        .run(&["repo", "definitions", "close", "-k", "1"])
        .success();
    assert!(cut.stderr.contains("Only the first 1"), "{cut:?}");
}

#[test]
fn references_leave_out_comments_strings_longer_names_and_the_definition() {
    let source = "def load(): pass\n# load\ndef main():\n    print('load', loader)\n    print(f'{load()}')\n";
    let home = Home::with_files(&[
        ("a.py", source),
        ("b.go", "package b\nvar s = \"load\"\nvar x = load(load)\n"),
    ]);
    let found = fields(
        &home,
        &["repo", "references", "load"],
        &["path", "line", "inside"],
    );
    assert_eq!(found, ["a.py 5 main", "b.go 3 x"]);
}

#[test]
fn a_query_parses_only_promising_files_and_a_worktree_reuses_them() {
    let home = Home::with_files(&[
        ("a.rs", "fn wanted() {}"),
        ("b.rs", "fn b() { wanted() }"),
        ("c.rs", "fn c() {}"),
    ]);
    home.run(&["repo", "definitions", "wanted"]).success();
    assert_eq!(
        fields(&home, &["repo", "index"], &["files", "parsed"]),
        ["3 2"]
    );

    home.git(&["add", "."]);
    home.git(&["commit", "-qm", "first"]);
    home.git(&["worktree", "add", "-q", "../other"]);
    home.write("../other/a.rs", "\nfn wanted() {}");
    assert_eq!(
        fields(
            &home,
            &["-w", "../other", "repo", "index"],
            &["files", "parsed"]
        ),
        ["3 1"]
    );
    let line = |folder| {
        fields(
            &home,
            &["-w", folder, "repo", "definitions", "wanted"],
            &["line"],
        )
    };
    assert_eq!([line("."), line("../other")], [["1"], ["2"]]);
}

#[test]
fn a_damaged_cache_changes_no_answer() {
    let home = Home::with_files(&[("a.rs", "fn wanted() {}")]);
    home.run(&["repo", "index"]).success();
    let files = cache_files(&home, "repo");
    assert!(!files.is_empty());
    files.iter().for_each(|file| home.write(file, [0xff; 100]));
    assert_eq!(
        fields(&home, &["repo", "definitions", "wanted"], &["path"]),
        ["a.rs"]
    );
    home.run(&["repo", "map"]).success();
}

#[test]
fn deep_nesting_broken_code_and_odd_names_do_no_harm() {
    let deep = format!(
        "x = {}{}\ndef after(): pass\n",
        "[\n".repeat(20_000),
        "]\n".repeat(20_000)
    );
    let home = Home::with_files(&[
        ("deep.py", &deep),
        ("broken.rs", "fn after() {}\nfn é漢( {{ use a::{"),
    ]);
    home.write("latin.c", b"/* caf\xe9 */ int after(void) {}");
    assert_eq!(
        fields(&home, &["repo", "definitions", "after"], &["path"]).len(),
        3
    );
    for name in ["::", "(", "é", "漢", ".*"] {
        home.run(&["repo", "references", name]).success();
    }
}

#[test]
fn hidden_files_and_unknown_paths_are_refused() {
    let home = Home::with_files(&[
        (".kimbhoignore", "private/"),
        ("private/a.rs", "fn hidden() {}"),
    ]);
    assert!(fields(&home, &["repo", "definitions", "hidden"], &[]).is_empty());
    for path in ["private/a.rs", "missing.rs", ".."] {
        home.run(&["repo", "outline", path])
            .failure(1, "not among the project's files");
    }
    home.run(&["-w", home.user.to_str().unwrap(), "repo", "routes"])
        .failure(1, "never indexed");
}

#[test]
fn java_files_that_only_use_a_type_are_not_parsed_for_its_definition() {
    let home = Home::with_files(&[
        ("Pool.java", "public class\n    Pool<T> extends Base {}"),
        (
            "User.java",
            "import a.Pool;\n/**\n * {@link Pool}\n */\nclass User { Pool<X> p = new Pool(); }",
        ),
    ]);
    let found = fields(&home, &["repo", "definitions", "Pool"], &["path"]);
    assert_eq!(found, ["Pool.java"]);
    assert_eq!(cache_files(&home, "repo").len(), 1);
}
