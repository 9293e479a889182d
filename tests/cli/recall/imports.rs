//! Import edges and packages.

use super::fields;
use crate::support::home::Home;

/// Checks what `from` imports, and that each target knows `from` as an importer.
#[track_caller]
fn assert_edges(files: &[(&str, &str)], from: &str, expected: &[&str]) {
    let home = Home::with_files(files);
    let imports = ["repo", "imports", from];
    assert_eq!(fields(&home, &imports, &["module", "target"]), expected);
    for target in fields(&home, &imports, &["target"])
        .iter()
        .filter(|it| !it.is_empty())
    {
        let importers = fields(&home, &["repo", "importers", target], &["path"]);
        assert!(
            importers.iter().any(|path| path == from),
            "{target}: {importers:?}"
        );
    }
}

#[test]
fn resolves_rust_paths() {
    let source = "mod inner;\nuse crate::{net::tcp::{Stream, Port}, Error};\nuse super::net;\n\
        use my_kit::Tool;\nuse std::io;\nmod tests { use super::*; }\n";
    let files = [
        ("src/lib.rs", ""),
        ("src/pool.rs", source),
        ("src/pool/inner.rs", ""),
        ("src/net/mod.rs", ""),
        ("src/net/tcp.rs", ""),
        ("kit/Cargo.toml", "[package]\nname = 'my-kit'"),
        ("kit/src/lib.rs", ""),
    ];
    let expected = [
        "self::inner src/pool/inner.rs",
        "crate::net::tcp::Stream src/net/tcp.rs",
        "crate::Error src/lib.rs",
        "super::net src/net/mod.rs",
        "my_kit::Tool kit/src/lib.rs",
        "std::io",
    ];
    assert_edges(&files, "src/pool.rs", &expected);
}

#[test]
fn resolves_python_modules() {
    let source =
        "import json\nfrom .. import VERSION\nfrom . import tcp\nfrom app.json import dump as d\n";
    let files = [
        ("src/app/__init__.py", ""),
        ("src/app/json.py", ""),
        ("src/app/net/__init__.py", ""),
        ("src/app/net/tcp.py", ""),
        ("src/app/net/pool.py", source),
    ];
    let expected = [
        "json",
        "..VERSION src/app/__init__.py",
        ".tcp src/app/net/tcp.py",
        "app.json.dump src/app/json.py",
    ];
    assert_edges(&files, "src/app/net/pool.py", &expected);
}

#[test]
fn resolves_script_specifiers() {
    let source = "import a from './a.js';\nexport * from '..';\nconst b = require('@/lib/b.service');\n\
        await import('@acme/kit');\nimport 'react';\nimport '../../../outside';\n";
    let files = [
        ("src/ui/view.ts", source),
        ("src/ui/a.ts", ""),
        ("src/index.ts", ""),
        ("src/lib/b.service.js", ""),
        ("kit/package.json", r#"{"name": "@acme/kit"}"#),
        ("kit/src/index.ts", ""),
        ("outside.ts", ""),
    ];
    let expected = [
        "./a.js src/ui/a.ts",
        ".. src/index.ts",
        "@/lib/b.service src/lib/b.service.js",
        "@acme/kit kit/src/index.ts",
        "react",
        "../../../outside",
    ];
    assert_edges(&files, "src/ui/view.ts", &expected);
}

#[test]
fn resolves_go_java_and_c() {
    let go = [
        ("go.mod", "module example.com/app\n"),
        ("net/tcp.go", "package net"),
        (
            "main.go",
            "package main\nimport (\n\"net\"\nn \"example.com/app/net\"\n)\n",
        ),
    ];
    assert_edges(&go, "main.go", &["net", "example.com/app/net net"]);
    assert_eq!(
        fields(
            &Home::with_files(&go),
            &["repo", "importers", "net/tcp.go"],
            &["path", "line"]
        ),
        ["main.go 4"]
    );
    let java = [
        (
            "src/a/Main.java",
            "import static b.Kit.tool;\nimport b.*;\nimport java.util.List;",
        ),
        ("src/b/Kit.java", ""),
    ];
    assert_edges(
        &java,
        "src/a/Main.java",
        &["b.Kit.tool src/b/Kit.java", "b src/b", "java.util.List"],
    );
    let c = [
        (
            "src/main.c",
            "#include \"own.h\"\n#include <kit/api.h>\n#include <stdio.h>\n",
        ),
        ("src/own.h", ""),
        ("own.h", ""),
        ("include/kit/api.h", ""),
    ];
    assert_edges(
        &c,
        "src/main.c",
        &["own.h src/own.h", "kit/api.h include/kit/api.h", "stdio.h"],
    );
}

#[test]
fn a_java_class_is_imported_by_its_name_or_with_its_whole_package() {
    let home = Home::with_files(&[
        ("util/Kit.java", ""),
        ("util/Other.java", ""),
        ("ByName.java", "import util.Kit;"),
        ("Neighbour.java", "import util.Other;"),
        ("Whole.java", "import util.*;"),
    ]);
    let found = fields(&home, &["repo", "importers", "util/Kit.java"], &["path"]);
    assert_eq!(found, ["ByName.java", "Whole.java"]);
}

#[test]
fn finds_the_importers_of_a_dependency() {
    let home = Home::with_files(&[
        ("a.rs", "use serde::{Serialize, de};"),
        ("b.rs", "use serde_json::Value;"),
    ]);
    assert_eq!(
        fields(&home, &["repo", "importers", "serde"], &["path"]),
        ["a.rs"]
    );
}

#[test]
fn reads_packages_from_manifests_and_passes_over_broken_ones() {
    let home = Home::with_files(&[
        ("Cargo.toml", "[workspace]\n"),
        (
            "a/Cargo.toml",
            "\u{feff}[package]\r\nname = 'a'\r\nversion = '1.0.0'\r\n[dependencies]\r\nserde = '1'\r\n",
        ),
        (
            "b/package.json",
            r#"{"dependencies": {"next": "15"}, "devDependencies": {"vitest": "3"}}"#,
        ),
        (
            "c/pyproject.toml",
            "[project]\nname = 'c'\ndependencies = ['flask[async]>=3']",
        ),
        (
            "d/go.mod",
            "module x.io/d\r\nrequire (\r\n\tx.io/e v1.0.0\r\n\tx.io/f v1.0.0 // indirect\r\n)\r\n",
        ),
        (
            "e/pom.xml",
            "<project><parent><artifactId>up</artifactId></parent><artifactId>e</artifactId>\n\
            <dependencies><dependency><artifactId>junit</artifactId></dependency></dependencies></project>",
        ),
        ("f/package.json", "{"),
        (
            "g/build.gradle",
            "dependencies {\n  testImplementation('org.x:kit:1')\n}",
        ),
        (
            "h/CMakeLists.txt",
            "PROJECT(engine CXX)\nfind_package(ZLIB REQUIRED)",
        ),
        (
            "i/requirements.txt",
            "# pinned\n\n-r base.txt\nrequests==2\n",
        ),
    ]);
    let expected = [
        r#"cargo a 1.0.0 ["serde"]"#,
        r#"npm b ["next","vitest"]"#,
        r#"python c ["flask"]"#,
        r#"go x.io/d ["x.io/e"]"#,
        r#"maven e ["junit"]"#,
        r#"gradle g ["kit"]"#,
        r#"cmake engine ["ZLIB"]"#,
        r#"python i ["requests"]"#,
    ];
    let names = ["ecosystem", "name", "version", "dependencies"];
    assert_eq!(fields(&home, &["repo", "packages"], &names), expected);
}
