//! Keys reach their own provider and nothing else.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{preset, values, with_notes};
use crate::support::bench::Bench;
use crate::support::home::{Home, Run};
use crate::support::mock::{Api, KEY, Mock, Step, tool_results};
use crate::support::steps::bash;

fn keyless(mock: &Mock) -> String {
    format!("model = \"mock/model\"\n{}", preset("mock", mock, "/v1"))
}

fn got_a_key(mock: &Mock) -> bool {
    mock.received()
        .iter()
        .any(|request| request.headers.values().any(|value| value.contains(KEY)))
}

#[test]
fn a_saved_key_is_private_is_used_and_can_be_removed() {
    let (home, mock) = with_notes(Api::Chat, [Step::text("done")]);
    home.configure(&keyless(&mock));
    let login = home
        .run_with_input(&["auth", "login", "mock"], format!("\u{feff} {KEY}\r\n"))
        .success();
    let file = home.kimbho.join("data/credentials.toml");
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let (run, list) = (
        home.run(&["run", "go"]).success(),
        home.run(&["auth", "list", "--json"]).success(),
    );
    assert_eq!(values(&list.rows(), "provider"), ["mock"]);
    assert!(!format!("{login:?}{run:?}{list:?}{:?}", home.latest_entries()).contains(KEY));
    home.run(&["/logout"]).success();
    assert!(!home.read(file).contains(KEY));
    home.run(&["run", "go"])
        .failure(1, "kimbho auth login mock");
}

#[test]
fn a_saved_key_does_not_follow_its_provider_to_another_address() {
    let (home, mock) = with_notes(Api::Chat, []);
    home.configure(&keyless(&mock));
    home.run_with_input(&["auth", "login", "mock"], KEY)
        .success();
    let other = Mock::start(Api::Chat, []);
    home.configure(&keyless(&other));
    home.run(&["run", "go"]).failure(1, "refused the key");
    assert!(!got_a_key(&other));
}

#[test]
fn a_damaged_key_file_is_named_but_neither_quoted_nor_replaced() {
    let (home, mock) = with_notes(Api::Chat, []);
    home.configure(&keyless(&mock));
    let (file, damaged) = (
        home.kimbho.join("data/credentials.toml"),
        format!("[mock]\nkey = \"{KEY}\n"),
    );
    home.write(&file, &damaged);
    for run in [
        home.run(&["run", "go"]),
        home.run_with_input(&["auth", "login", "mock"], "new-key"),
    ] {
        assert!(
            !run.failure(1, "credentials.toml is damaged")
                .stderr
                .contains(KEY)
        );
    }
    assert_eq!(home.read(file), damaged);
}

#[test]
fn a_key_that_the_server_quotes_is_not_shown() {
    for api in Api::ALL {
        let (home, _mock) = with_notes(api, []);
        let run = home
            .run_with(&[("KIMBHO_API_KEY", "wrong-key-99")], &["run", "go"])
            .failure(1, "provided: [key]");
        assert!(!format!("{run:?}{:?}", home.latest_entries()).contains("wrong-key-99"));
    }
}

#[test]
fn a_redirect_is_followed_only_within_one_origin() {
    let other = Mock::start(Api::Anthropic, []);
    let moved = |to: String| Step::http(307, "").with_header("location", &to);
    let (home, mock) = with_notes(
        Api::Anthropic,
        [moved(format!("{}/messages", other.base_url()))],
    );
    home.run(&["run", "go"]).failure(1, "redirects to");
    assert!(other.received().is_empty());
    mock.push([moved("/v1/messages".into()), Step::text("done")]);
    home.run(&["run", "go"]).success();
}

#[test]
fn a_vendors_key_is_enough_to_start_and_goes_to_no_lookalike() {
    let cases = [
        ("anthropic", "ANTHROPIC_API_KEY", Api::Anthropic),
        ("openai", "OPENAI_API_KEY", Api::Responses),
        ("google", "GEMINI_API_KEY", Api::Gemini),
    ];
    for (id, variable, api) in cases {
        let (home, mock) = (Home::default(), Mock::start(api, [Step::text("done")]));
        let chosen = home
            .run_with(&[(variable, KEY)], &["/model", "--json"])
            .success()
            .rows();
        assert_eq!(chosen[0]["provider"], id);

        home.configure(&format!(
            "{}providers.copy.preset = \"{id}\"\n",
            preset("copy", &mock, "/v1")
        ));
        home.run_with(&[(variable, KEY)], &["run", "-m", "copy/model", "go"])
            .failure(1, "refused the key");
        assert!(!got_a_key(&mock));
        home.configure(&preset(id, &mock, "/v1"));
        home.run_with(&[(variable, KEY)], &["run", "go"]).success();
    }
}

#[test]
fn a_vendors_address_variable_goes_with_its_key() {
    let (home, mock) = (
        Home::default(),
        Mock::start(Api::Anthropic, [Step::text("done")]),
    );
    let variables = [
        ("ANTHROPIC_API_KEY", KEY),
        ("ANTHROPIC_BASE_URL", &mock.origin()),
    ];
    let providers = home
        .run_with(&variables, &["providers", "list", "--json"])
        .success()
        .rows();
    assert_eq!(providers[0]["base_url"], mock.base_url());
    home.run_with(&variables, &["run", "go"]).success();
}

#[test]
fn the_top_level_key_stays_with_its_provider_when_the_model_changes() {
    let (home, mock) = with_notes(Api::Chat, [Step::text("done")]);
    let other = Mock::start(Api::Chat, []);
    home.configure(&format!(
        "{}{}",
        keyless(&mock),
        preset("other", &other, "/v1")
    ));
    let run = |args: &[&str]| home.run_with(&[("KIMBHO_API_KEY", KEY)], args);
    run(&["run", "go"]).success();
    run(&["run", "-m", "other/model", "go"]).failure(1, "refused the key");
    home.write(".kimbho/config.toml", "model = \"other/model\"\n");
    run(&["run", "go"]).failure(1, "refused the key");
    home.write(".kimbho/config.toml", "");
    run(&["models", "use", "other/model", "--set-default"]).success();
    run(&["run", "go"]).failure(1, "refused the key");
    assert!(other.requests().len() == 3 && !got_a_key(&other));
}

#[test]
fn a_key_command_runs_once_and_again_when_its_key_has_expired() {
    let (home, mock) = with_notes(
        Api::Chat,
        [
            super::read_notes(),
            Step::error(401, "expired"),
            Step::text("done"),
        ],
    );
    let with_command = |command: &str| {
        home.configure(&format!(
            "{}providers.mock.api_key_command = '{command}'\n",
            keyless(&mock)
        ))
    };
    with_command(&format!("echo ran >> ../runs; echo {KEY}; echo note: mine"));
    home.run(&["run", "go"]).success();
    assert_eq!(home.read("../runs"), "ran\nran\n");
    with_command("echo vault is locked >&2; exit 3");
    home.run(&["run", "go"]).failure(1, "vault is locked");
}

#[test]
fn variables_in_keys_and_headers_are_expanded_on_use_and_kept_from_commands() {
    let (home, mock) = with_notes(
        Api::Chat,
        [
            Step::call("bash", json!({"command": "env"})),
            Step::text("done"),
        ],
    );
    let settings = "providers.mock.api_key = '{env:FIRST}'\nproviders.mock.headers.X-Team = 'team {env:SECOND}'\n";
    home.configure(&format!("{}{settings}", keyless(&mock)));
    home.run(&["providers", "list"]).success();
    home.run(&["run", "go"]).failure(1, "FIRST is not set");
    home.run_with(&[("FIRST", KEY), ("SECOND", "a\nb")], &["run", "go"])
        .failure(1, "X-Team header");
    let variables = [
        ("FIRST", KEY),
        ("SECOND", "blue-hidden"),
        ("GROQ_API_KEY", "groq-hidden"),
        ("PLAIN", "visible"),
    ];
    home.run_with(&variables, &["run", "--yolo", "go"])
        .success();
    assert_eq!(mock.received()[0].headers["x-team"], "team blue-hidden");
    let printed = &tool_results(&mock.last_request())[0];
    assert!(
        printed.contains("visible") && !printed.contains("hidden") && !printed.contains(KEY),
        "{printed}"
    );
}

#[test]
fn a_proxy_is_used_except_for_this_machine() {
    let (home, mock) = with_notes(Api::Chat, [Step::text("direct")]);
    let proxy = Mock::start(Api::Chat, []);
    let variables = [("HTTP_PROXY", proxy.origin())];
    Run::of(home.command(&["run", "go"]).envs(variables.clone())).success();
    // The mock's own address, spelt so that it does not count as this machine's.
    let disguised = mock.base_url().replace("127.0.0.1", "[::ffff:7f00:1]");
    let setting = format!("providers.mock.base_url={disguised}");
    Run::of(
        home.command(&["run", "--config", &setting, "go"])
            .envs(variables),
    )
    .failure(1, "404");
    assert_eq!(
        proxy
            .received()
            .iter()
            .map(|request| request.path.clone())
            .collect::<Vec<_>>(),
        [format!("{disguised}/chat/completions")]
    );
}

#[test]
fn a_socks_proxy_gets_the_servers_name() {
    use std::io::{Read, Write};

    let (home, mock) = with_notes(Api::Chat, [Step::text("done")]);
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("socks5h://{}", proxy.local_addr().unwrap());
    let server = mock.origin().replace("http://", "");
    let relay = std::thread::spawn(move || {
        let mut client = proxy.accept().unwrap().0;
        client.read_exact(&mut [0; 3]).unwrap();
        client.write_all(&[5, 0]).unwrap();
        // Five bytes of heading, the name and a port.
        let mut wish = [0; 5 + "model.invalid".len() + 2];
        client.read_exact(&mut wish).unwrap();
        client
            .write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 80])
            .unwrap();
        let server = std::net::TcpStream::connect(server).unwrap();
        let back = (server.try_clone().unwrap(), client.try_clone().unwrap());
        for (mut from, mut to) in [(client, server), back] {
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        }
        wish
    });
    let setting = "providers.mock.base_url=http://model.invalid/v1";
    let run = home.run_with(
        &[("ALL_PROXY", &address)],
        &["run", "--config", setting, "go"],
    );
    assert_eq!(run.success().stdout, "done\n");
    assert_eq!(&relay.join().unwrap()[5..], b"model.invalid\0\x50");
}

#[cfg(target_os = "linux")]
#[test]
fn the_keyring_gets_the_key_through_stdin_and_the_file_does_not_hold_it() {
    let (home, mock) = with_notes(Api::Chat, [Step::text("done")]);
    home.configure(&keyless(&mock));
    // `sh` reads these scripts, since a file that was just written cannot safely be executed.
    fs::create_dir(home.base.join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", home.base.join("bin/secret-tool")).unwrap();
    for (action, script) in [
        ("store", "cat > ../vault"),
        ("lookup", "cat ../vault"),
        ("clear", "rm ../vault"),
    ] {
        home.write(action, format!("echo \"$@\" >> ../arguments; {script}"));
    }
    let path = format!(
        "{}:{}",
        home.base.join("bin").display(),
        std::env::var("PATH").unwrap()
    );
    home.write("../typed", KEY);
    let typed = fs::File::open(home.base.join("typed")).unwrap();
    Run::of(
        home.command(&["auth", "login", "mock", "--keyring"])
            .env("PATH", &path)
            .stdin(typed),
    )
    .success();
    home.run_with(&[("PATH", &path)], &["run", "go"]).success();
    assert!(
        !(home.read(home.kimbho.join("data/credentials.toml")) + &home.read("../arguments"))
            .contains(KEY)
    );
    home.run_with(&[("PATH", &path)], &["auth", "logout", "mock"])
        .success();
    assert!(!home.base.join("vault").exists());
}

#[test]
fn a_services_key_is_needed_only_on_use_and_is_kept_from_commands() {
    let bench =
        Bench::with_settings("web_search.api_key = '{env:WEB}'\nsearch.api_key = '{env:CODE}'");
    bench.run(&["session", "list"]).success();
    let mut command = bench.command(&["run", "--yolo", "go"]);
    command.envs(["WEB", "CODE", "OTHER"].map(|name| (name, name)));
    let (_, results) = bench.play(command, [bash("echo $WEB-$CODE-$OTHER")]);
    assert_eq!(results[0].trim(), "--OTHER");
}

#[test]
fn claude_codes_token_and_short_model_names_reach_a_gateway() {
    let (home, mock) = (Home::default(), Mock::start(Api::Anthropic, []));
    let reply = json!({"type": "message", "content": [], "stop_reason": "end_turn"});
    mock.route("/v1/messages", super::answer(reply));
    // The address is pasted with its endpoint.
    let address = format!("providers.anthropic.base_url={}/messages", mock.base_url());
    let words = ["run", "-m", "opus", "--config", &address, "go"];
    home.run_with(&[("ANTHROPIC_AUTH_TOKEN", KEY)], &words)
        .success();
    let request = mock.received().remove(0);
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert!(
        request.body["model"]
            .as_str()
            .unwrap()
            .starts_with("claude-opus-")
    );
}
