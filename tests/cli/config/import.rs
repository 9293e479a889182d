//! `kimbho import config`.

use serde_json::json;

use crate::support::bench::Bench;
use crate::support::home::Home;
use crate::support::mock::{Api, KEY, Mock, Step};
use crate::support::steps::{read, write};

/// Imports `content` and gives the report and the user's settings.
fn import(home: &Home, name: &str, content: &str) -> (String, String) {
    home.write(name, content);
    let file = home.kimbho.join("config.toml");
    let before = std::fs::read(&file).ok();
    let preview = home
        .run(&["import", "config", name, "--json"])
        .success()
        .stdout;
    assert_eq!(std::fs::read(&file).ok(), before);
    let applied = home
        .run(&["import", "config", name, "--apply", "--json"])
        .success()
        .stdout;
    assert_eq!(preview, applied);
    assert_eq!(home.run(&["config", "list"]).success().stderr, "");
    (applied, std::fs::read_to_string(file).unwrap_or_default())
}

fn parsed(settings: &str) -> serde_json::Value {
    toml::from_str(settings).unwrap()
}

#[test]
fn opencode_settings_and_keys_give_a_working_model() {
    let (home, mock) = (
        Home::default(),
        Mock::start(Api::Chat, [Step::text("hello")]),
    );
    let settings = r#"{
        // The team's proxy.
        "model": "proxy/big-1.5",
        "provider": {"proxy": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "ADDRESS"},
            "models": {"big-1.5": {"name": "Big", "limit": {"context": 64000, "output": 8000}}}}},
        "permission": {"edit": "allow", "bash": {"*": "ask", "git *": "allow",}},
        "share": "auto",
    }"#;
    let (report, written) = import(
        &home,
        "opencode.jsonc",
        &settings.replace("ADDRESS", &mock.base_url()),
    );
    assert!(
        report.contains(r#""action":"unsupported","key":"share""#),
        "{report}"
    );
    assert_eq!(
        parsed(&written)["providers"]["proxy"]["models"]["big-1.5"],
        json!({"context": 64000, "max_output": 8000})
    );
    assert!(
        written.contains("\"*\" = \"ask\"\n\"git *\" = \"allow\"\n"),
        "{written}"
    );

    let keys = json!({"proxy": {"type": "api", "key": KEY}, "openai": {"type": "oauth", "access": "token-of-a-sign-in"}});
    let (report, written) = import(&home, "auth.json", &keys.to_string());
    assert!(
        report.contains("openai.access")
            && !report.contains("token-of")
            && !(report + &written).contains(KEY)
    );
    assert_eq!(home.run(&["run", "hi"]).success().stdout, "hello\n");
}

#[test]
fn claude_rules_keep_their_denies_last_and_lift_none_of_the_users() {
    let home = Home::default();
    home.configure(
        "# Mine.\napproval_mode = 'manual'\n[permission.bash]\n'npm publish *' = 'deny'\n",
    );
    let settings = json!({"model": "opus", "permissions": {
        "deny": ["Bash(git push:*)", "Read(./.env)"],
        "allow": ["Bash(git *)", "Bash(npm:*)", "Skill(review)"],
        "defaultMode": "acceptEdits",
    }});
    let (report, written) = import(&home, "settings.json", &format!("\u{feff}{settings}"));
    assert_eq!(
        written,
        "# Mine.\napproval_mode = 'manual'\nmodel = \"anthropic/opus\"\n[permission.bash]\n'npm publish *' = 'deny'\n\"git *\" = \"allow\"\n\"git push *\" = \"deny\"\n\n[permission.read]\n\".env\" = \"deny\"\n"
    );
    for named in ["Skill(review)", "could lift"] {
        assert!(report.contains(named), "{named} in {report}");
    }
}

#[test]
fn codex_settings_bring_their_providers_and_profiles() {
    let settings = "model = 'm'\nmodel_provider = 'lab'\nsandbox_mode = 'danger-full-access'\nmodel_reasoning_effort = 'ultra'\n\
        [model_providers.lab]\nbase_url = 'http://127.0.0.1:1/v1'\nenv_key = 'LAB_KEY'\nwire_api = 'chat'\n\
        [profiles.quick]\nmodel = 'small'\n";
    let (report, written) = import(&Home::default(), "config.toml", settings);
    let wanted = json!({
        "model": "lab/m",
        "sandbox_mode": "off",
        "providers": {"lab": {"api": "openai-chat", "base_url": "http://127.0.0.1:1/v1", "api_key": "{env:LAB_KEY}"}},
        "profiles": {"quick": {"model": "lab/small"}},
    });
    assert_eq!(parsed(&written), wanted);
    assert!(report.contains("ultra"), "{report}");
}

#[test]
fn a_file_that_holds_no_settings_is_refused() {
    let home = Home::default();
    for (content, cause) in [
        ("{\n\"model\": ", "line 2"),
        ("[1]", "holds no settings"),
        (&"[".repeat(100_000), "a.json"),
    ] {
        home.write("a.json", content);
        home.run(&["import", "config", "a.json", "--apply"])
            .failure(1, cause);
    }
}

#[test]
fn a_double_star_in_a_deny_rule_stands_for_whole_folders() {
    let home = Home::default();
    let denied = ["Read(**/.*)", "Read(**/bin/**)", "Read(**/keys/**/k)"];
    let settings = json!({"permissions": {"deny": denied}});
    home.write(".claude/settings.json", settings.to_string());
    let verdict = |path| home.rows(&["permissions", "explain", "read", path])[0]["verdict"].clone();
    for path in [
        ".a",
        "src/.a",
        "bin/a",
        "src/bin/x/a",
        "keys/x/k",
        "x/keys/k",
    ] {
        assert_eq!(verdict(path), "deny", "{path}");
    }
    for path in ["src/lib.py", "src/cabin/a", "monkeys/k"] {
        assert_eq!(verdict(path), "allow", "{path}");
    }
}

#[test]
fn claude_codes_deny_rules_hold_without_an_import_and_its_allow_rules_do_not() {
    let bench = Bench::with_settings("permission.edit = 'allow'");
    let rules = |rules| json!({ "permissions": rules }).to_string();
    let denied = [
        "Read(./private/**)",
        "WebFetch(domain:docs.rs)",
        "Skill(x)",
        "Read()",
    ];
    bench.write(
        ".claude/settings.json",
        rules(json!({"deny": denied, "allow": ["Bash"]})),
    );
    bench.write(
        bench.user.join(".claude/settings.json"),
        rules(json!({"deny": ["Edit(*.lock)"]})),
    );
    bench.write("private/notes", "plum");
    let steps = || [read("private/notes"), write("a.lock", "")];
    let results = bench.turn(&[], steps());
    assert!(
        results.iter().all(|result| result.starts_with("Denied")),
        "{results:?}"
    );
    let listed = bench.run(&["config", "get", "permission"]).success().stdout;
    assert!(
        listed.contains("http_fetch") && !listed.contains("bash"),
        "{listed}"
    );

    bench.write(".kimbho/config.toml", "claude_rules = false");
    assert!(bench.turn(&[], steps())[0].starts_with("Denied"));
    assert!(bench.turn(&["--project-config"], steps())[0].contains("plum"));
    assert!(bench.has("a.lock"));
}
