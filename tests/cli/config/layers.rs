//! The layers of settings, their errors, and saving them.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::home::{Home, Run};

/// The value and origin of a setting.
pub fn get(home: &Home, key: &str, flags: &[&str], variables: &[(&str, &str)]) -> (String, String) {
    let mut command = home.command(&[flags, &["config", "get", key, "--json"]].concat());
    let rows = Run::of(command.envs(variables.iter().copied()))
        .success()
        .rows();
    let text = |name: &str| rows[0][name].to_string().trim_matches('"').to_owned();
    (text("value"), text("origin"))
}

fn user_file(home: &Home) -> String {
    home.read(home.kimbho.join("config.toml"))
}

#[test]
fn each_layer_overrides_the_one_before_and_is_named_as_the_origin() {
    let home = Home::default();
    let expect = |flags: &[&str], variables: &[(&str, &str)], value: &str, origin: &str| {
        let found = get(&home, "compaction.keep_recent", flags, variables);
        assert_eq!(found, (value.to_owned(), origin.to_owned()));
    };
    expect(&[], &[], "16000", "default");
    home.configure(
        "compaction = { keep_recent = 1, auto = false }\nprofiles.p.compaction.keep_recent = 4",
    );
    expect(&[], &[], "1", "user");
    home.write(".kimbho/config.toml", "compaction.keep_recent = 2");
    expect(&[], &[], "2", "project");
    home.write(".kimbho/config.local.toml", "compaction.keep_recent = 3");
    expect(&[], &[], "3", "local");
    expect(&["--profile", "p"], &[], "4", "profile");
    let variable = [("KIMBHO_COMPACTION_KEEP_RECENT", "5")];
    expect(&["--profile", "p"], &variable, "5", "environment");
    expect(&["-c", "compaction.keep_recent=6"], &variable, "6", "flag");
    assert_eq!(get(&home, "compaction.auto", &[], &[]).0, "false");
    home.run(&["--profile", "q", "config", "list"])
        .failure(2, "no profile `q`");
}

#[test]
fn typed_values_take_the_type_of_their_setting() {
    let home = Home::default();
    home.configure("model = 'a/b'\nshell_prefix = 'wrap'");
    assert_eq!(get(&home, "model", &["-c", "model=4.5"], &[]).0, "4.5");
    assert_eq!(get(&home, "model", &["-c", "model=\"x/y\""], &[]).0, "x/y");
    assert_eq!(
        get(&home, "offline", &[], &[("KIMBHO_OFFLINE", "0")]).0,
        "false"
    );
    assert_eq!(
        get(&home, "instructions", &["-c", "instructions=a.md"], &[]).0,
        r#"["a.md"]"#
    );
    assert_eq!(get(&home, "model", &[], &[("KIMBHO_MODEL", "")]).0, "a/b");
    assert_eq!(
        get(&home, "shell_prefix", &[], &[("KIMBHO_SHELL_PREFIX", "")]).0,
        ""
    );
}

#[test]
fn both_spellings_of_a_mode_are_one_setting() {
    let home = Home::default();
    home.configure("approvalMode = \"auto\" # mine\n");
    assert_eq!(get(&home, "approval_mode", &[], &[]).0, "auto");
    assert_eq!(
        get(&home, "sandbox_mode", &["-c", "sandboxMode=off"], &[]).0,
        "off"
    );
    home.run(&["config", "set", "approval_mode", "manual"])
        .success();
    assert_eq!(user_file(&home), "approvalMode = \"manual\" # mine\n");
}

#[test]
fn letter_case_is_ignored_in_top_level_keys_and_choices_but_not_in_names() {
    let home = Home::default();
    home.configure("Approval_Mode = 'Auto'\n[Providers.myLab]\napi = 'Echo'\n");
    assert_eq!(
        home.run(&["config", "set", "providers.myLab.max_retries", "1"])
            .success()
            .stderr,
        ""
    );
    assert!(user_file(&home).ends_with("[Providers.myLab]\napi = 'Echo'\nmax_retries = 1\n"));
}

#[test]
fn a_broken_file_names_its_line_and_is_neither_ignored_nor_replaced() {
    let home = Home::default();
    for (content, place) in [
        (
            "theme = \"dark\"\n\n[permission.bash]\n\"git *\" = \"al",
            "config.toml:4",
        ),
        (
            "# note\n[compaction]\nauto = true\nkeep_recent = \"many\"\n",
            "config.toml:4",
        ),
        ("\r\n\r\napprovalMode = \"always\"\r\n", "config.toml:3"),
        ("[providers.p.models.m]\ncontext = -1\n", "config.toml:2"),
        (
            "[permission.bash]\n\"*\" = \"ask\"\n\"rm *\" = \"dney\"\n",
            "config.toml:3",
        ),
        ("\nmodel = \"{env:NOT_SET}\"\n", "config.toml:2"),
    ] {
        home.configure(content);
        home.run(&["config", "set", "theme", "light"])
            .failure(1, place);
        assert_eq!(user_file(&home), content);
    }
}

#[test]
fn an_unknown_key_warns_and_suggests_the_nearest() {
    let home = Home::default();
    home.configure("\n[compaction]\nkeep_resent = 1\n");
    let warning = home.run(&["config", "list"]).success().stderr;
    assert!(
        warning.contains("config.toml:3") && warning.contains("`keep_recent`"),
        "{warning}"
    );
    home.run(&["config", "set", "modle", "a/b"])
        .failure(2, "did you mean `model`?");
    home.run(&["config", "get", "modle"])
        .failure(2, "did you mean `model`?");
}

#[test]
fn a_wrong_value_is_never_saved() {
    let home = Home::default();
    home.run(&["config", "set", "approval_mode", "always"])
        .failure(2, "accept-edits");
    home.run(&["config", "set", "profiles.p.memory.budget", "lots"])
        .failure(2, "memory.budget");
    assert_ne!(
        home.run(&["config", "set", "permission.bash", "alow"])
            .status,
        Some(0)
    );
    assert!(!home.kimbho.join("config.toml").exists());
}

#[test]
fn twenty_processes_each_keep_their_key() {
    let home = Home::default();
    let start = |number| {
        let key = format!("providers.p.models.m{number}.context");
        home.command(&["config", "set", &key, "1000"])
            .spawn()
            .unwrap()
    };
    for child in (0..20).map(start).collect::<Vec<_>>() {
        Run::from(child.wait_with_output().unwrap()).success();
    }
    assert_eq!(user_file(&home).matches("context = 1000").count(), 20);
}

#[test]
fn saving_one_setting_changes_only_its_line() {
    let home = Home::default();
    let real = home.base.join("dotfiles/kimbho.toml");
    let before = "\u{feff}# Mine.\r\ntheme  =  \"dark\"  # at night\r\nstatus_line = 'echo ${DEMO_VALUE} {env:HOME}'\r\n\r\n[memory] # too\r\nbudget = 1_000\r\n";
    home.write(&real, before);
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&real, home.kimbho.join("config.toml")).unwrap();
    Run::of(
        home.command(&["config", "set", "theme", "light"])
            .env("DEMO_VALUE", "x"),
    )
    .success();
    assert_eq!(home.read(&real), before.replace("dark", "light"));
    assert!(home.kimbho.join("config.toml").is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    home.run(&["config", "unset", "memory.budget"]).success();
    assert_eq!(get(&home, "memory.budget", &[], &[]).1, "default");
}

#[test]
fn a_rule_for_a_pattern_keeps_the_rule_for_its_whole_tool() {
    let home = Home::default();
    home.configure("[permission]\nbash = \"deny\" # strict\n");
    home.run(&["config", "set", "permission.bash.git *", "allow"])
        .success();
    assert_eq!(
        user_file(&home),
        "[permission]\nbash = { \"*\" = \"deny\", \"git *\" = \"allow\" } # strict\n"
    );
}

#[test]
fn keys_are_masked_and_references_to_them_are_not() {
    let home = Home::default();
    home.configure("[providers.a]\napi_key = 'plain-one'\nheaders.X-Auth = 'plain-two'\n[providers.b]\napi_key = '{env:UNSET_KEY}'\n");
    let listed = Run::of(
        home.command(&["config", "list"])
            .env("KIMBHO_API_KEY", "plain-three"),
    )
    .success()
    .stdout;
    assert!(
        !listed.contains("plain-") && listed.contains("{env:UNSET_KEY}"),
        "{listed}"
    );
}

#[test]
fn the_schema_accepts_good_settings_and_refuses_bad_ones() {
    let schema = Home::default().rows(&["config", "schema"]).remove(0);
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:settings", schema).unwrap();
    let index = compiler.compile("urn:settings", &mut schemas).unwrap();
    let accepts = |text: &str| {
        schemas
            .validate(&toml::from_str(text).unwrap(), index)
            .is_ok()
    };
    assert!(accepts(
        "model = 'a/b'\npermission.bash.'git *' = 'allow'\nprofiles.p.offline = true"
    ));
    assert!(!accepts("approval_mode = 'always'"));
    assert!(!accepts("profiles.p.offline = 3"));
}

#[test]
fn codexs_name_for_the_effort_is_understood() {
    let flags = ["-c", "model_reasoning_effort=high"];
    assert_eq!(get(&Home::default(), "effort", &flags, &[]).0, "high");
}
