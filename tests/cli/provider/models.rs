//! Lists of models, the catalogue, and what they tell a run.

use serde_json::{Value, json};

use super::{answer, preset, values, with_notes};
use crate::support::home::{Home, Run};
use crate::support::mock::{Api, KEY, Mock, Step};

fn catalogue() -> Mock {
    let model = |date: &str, tools: bool| {
        json!({
            "name": "A Claude", "release_date": date, "tool_call": tools, "reasoning": true,
            "modalities": {"input": ["text", "image"]}, "limit": {"context": 64_000, "output": 8000},
            "cost": {"input": 3, "output": 15, "cache_read": 0.3, "context_over_200k": {"input": 6, "output": 30}},
        })
    };
    let models = json!({"old": model("2024-01-01", true), "new": model("2026-01-01", true), "mute": model("2027-01-01", false), "odd": {"limit": 5}});
    let server = Mock::start(Api::Chat, []);
    server.route(
        "/api.json",
        answer(json!({"anthropic": {"models": models}, "../broken": 1})),
    );
    server
}

/// Downloads are allowed, from `server` alone.
fn online(home: &Home, server: &Mock, args: &[&str]) -> Run {
    let address = format!("{}/api.json", server.origin());
    home.run_with(
        &[("KIMBHO_OFFLINE", "0"), ("KIMBHO_CATALOGUE_URL", &address)],
        args,
    )
}

fn listed(home: &Home, args: &[&str]) -> Vec<Value> {
    home.run(&[&["models", "--json"], args].concat())
        .success()
        .rows()
}

#[test]
fn the_catalogue_is_fetched_on_demand_cached_and_never_while_offline() {
    let (home, server) = (Home::default(), catalogue());
    home.configure(&format!(
        "catalogue_url = \"{}/api.json\"\n",
        server.origin()
    ));
    listed(&home, &["anthropic"]);
    online(
        &home,
        &server,
        &["run", "-m", "echo", "--tools", "read", "hello"],
    )
    .success();
    assert!(server.received().is_empty());
    for _ in 0..2 {
        let rows = online(&home, &server, &["models", "anthropic", "--json"])
            .success()
            .rows();
        assert_eq!(values(&rows, "id"), ["new", "old", "odd", "mute"]);
        assert_eq!(
            [
                &rows[0]["context"],
                &rows[0]["cost"]["output"],
                &rows[2]["cost"]
            ],
            [&json!(64_000), &json!(15.0), &json!(null)]
        );
    }
    assert_eq!(server.received().len(), 1);
    server.route("/api.json", Step::http(200, "<html>"));
    let run = online(&home, &server, &["models", "anthropic", "--refresh"]).success();
    assert!(
        run.stdout.contains("anthropic/new")
            && run.stdout.contains("price unknown")
            && run.stderr.contains("catalogue"),
        "{run:?}"
    );
}

#[test]
fn the_catalogue_gives_a_run_its_limits_prices_and_abilities() {
    let steps = [
        Step::text("a").with_usage(10_000, 1000).with_cached(4000),
        Step::text("b").with_usage(300_000, 0),
    ];
    let (home, mock, server) = (
        Home::default(),
        Mock::start(Api::Anthropic, steps),
        catalogue(),
    );
    online(&home, &server, &["models", "anthropic"]).success();
    home.configure(&format!(
        "{}model = 'anthropic/new'\n",
        mock.provider("anthropic")
    ));
    for expected in [0.0342, 1.8] {
        let cost = home.run(&["run", "--json", "go"]).success().rows()[0]["usage"]["cost"]
            .as_f64()
            .unwrap();
        assert!((cost - expected).abs() < 1e-9, "{cost}");
    }
    assert_eq!(mock.last_request()["max_tokens"], 8000);
    home.run(&["run", "-m", "anthropic/mute", "go"])
        .failure(1, "cannot call tools");
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn a_gateways_list_is_searched_limited_and_chosen_from_by_number() {
    let (home, mock) = (
        Home::default(),
        Mock::start(Api::Chat, [Step::text("done")]),
    );
    let models = (0..400).map(|number| {
        let maker = if number % 2 == 0 { "anthropic/Claude" } else { "other/model" };
        json!({"id": format!("{maker}-{number}"), "context_length": 9000 + number, "pricing": {"prompt": "0.000003", "completion": "0.000015"}})
    });
    mock.route(
        "/v1/models",
        answer(json!({"data": models.collect::<Vec<_>>()})),
    );
    home.configure(&mock.provider("openrouter"));
    assert_eq!(listed(&home, &[]).len(), 400);
    let rows = home
        .run(&[
            "/models",
            "openrouter",
            "--search",
            "claude",
            "--limit",
            "10",
            "--json",
        ])
        .success()
        .rows();
    assert_eq!(
        (rows.len(), &rows[1]["context"], &rows[1]["cost"]["input"]),
        (10, &json!(9002), &json!(3.0))
    );
    home.run(&["/select", "11"]).failure(2, "no number 11");
    home.run(&["/select", "2"]).success();
    home.run(&["run", "--tools", "read", "go"]).success();
    assert_eq!(mock.last_request()["model"], "anthropic/Claude-2");

    home.run(&["models", "favourite", "openrouter/other/model-7"])
        .success();
    assert_eq!(
        values(&listed(&home, &["--limit", "3"]), "id"),
        ["other/model-7", "anthropic/Claude-2", "anthropic/Claude-0"]
    );
}

#[test]
fn each_formats_own_list_is_read_and_a_repeated_cursor_ends_it() {
    let gemini = json!({"nextPageToken": "same", "models": [
        {"name": "models/listed", "inputTokenLimit": 7000, "supportedGenerationMethods": ["generateContent"]},
        {"name": "models/embedder", "supportedGenerationMethods": ["embedContent"]},
    ]});
    let anthropic = json!({"data": [{"id": "listed", "max_input_tokens": 7000}], "has_more": true, "last_id": "listed"});
    for (api, page, cursor) in [
        (Api::Gemini, gemini, "pageToken=same"),
        (Api::Anthropic, anthropic, "after_id=listed"),
    ] {
        let (home, mock) = with_notes(api, []);
        mock.route("/v1/models", answer(page));
        let rows = listed(&home, &[]);
        assert_eq!(
            (values(&rows, "id"), &rows[1]["context"]),
            (vec![json!("model"), json!("listed")], &json!(7000))
        );
        let received = mock.received();
        assert!(
            received.len() == 2
                && received[1].path.ends_with(cursor)
                && received[1].headers.values().any(|value| value == KEY)
        );
    }
}

#[test]
fn a_list_that_cannot_be_had_says_why() {
    let (home, mock) = (Home::default(), Mock::start(Api::Chat, []));
    mock.route("/v1/models", Step::error(401, "no"));
    home.configure(&preset("lan", &mock, "/v1"));
    home.run(&["models", "lan"])
        .failure(1, "kimbho auth login lan");
}

#[test]
fn a_local_servers_loaded_window_is_obeyed() {
    let servers = [
        (
            "ollama",
            "/api/ps",
            json!({"models": [{"name": "small:latest", "context_length": 500}]}),
        ),
        (
            "lmstudio",
            "/api/v0/models",
            json!({"data": [{"id": "small", "max_context_length": 99_000, "loaded_context_length": 500}]}),
        ),
        (
            "llamacpp",
            "/props",
            json!({"default_generation_settings": {"n_ctx": 500}}),
        ),
    ];
    for (id, path, body) in servers {
        let (home, mock) = (Home::default(), Mock::start(Api::Chat, []));
        mock.route("/v1/models", answer(json!({"data": [{"id": "small"}]})));
        mock.route(path, answer(body));
        home.configure(&mock.provider(id));
        home.run(&["run", "-m", &format!("{id}/small"), "go"])
            .failure(1, "500");
        assert!(mock.requests().is_empty(), "{id}");
        assert_eq!(listed(&home, &[id])[0]["context"], 500);
    }
}
