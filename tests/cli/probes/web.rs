//! Fetching and searching, against servers on loopback.

use serde_json::{Value, json};

use super::{call, html, redirect, site};
use crate::support::bench::Bench;
use crate::support::mock::{Api, Mock, Step};
use crate::support::output::{assert_holds, assert_holds_all};

fn fetch(site: &Mock, path: &str) -> Step {
    call("http_fetch", json!({"url": site.origin() + path}))
}

#[test]
fn a_page_arrives_as_markdown_and_is_untrusted() {
    let page =
        "<title>T</title><script>secret()</script><h1>Guide</h1><p>See <a href='/x'>this</a>.";
    let latin =
        Step::http(200, *b"caf\xe9").with_header("content-type", "text/plain; charset=ISO-8859-1");
    let site = site([
        ("/", redirect("/guide")),
        ("/guide", html(page)),
        ("/latin", latin),
    ]);
    let bench = Bench::default();
    let results = bench.turn(
        &["--auto"],
        ["/", "/latin", "/missing"].map(|path| fetch(&site, path)),
    );
    assert_holds_all(
        &results[0],
        &["200 OK", "/guide", "# Guide", "See [this](/x)."],
    );
    assert!(!results[0].contains("secret"));
    assert_holds(&results[1], "café");
    assert_holds(&results[2], "404 Not Found");
    let entries = bench.latest_entries();
    let result = entries.iter().find(|entry| entry["kind"] == "tool_result");
    assert_eq!(result.unwrap()["untrusted"], true);
}

#[test]
fn size_nesting_and_redirects_are_bounded() {
    let site = site([
        ("/long", Step::http(200, "é".repeat(30_000) + "END")),
        ("/huge", Step::http(200, "x".repeat(11 << 20))),
        ("/deep", html(&"<div>".repeat(200_000))),
        ("/wide", html(&"<p>a".repeat(2_600_000))),
        ("/nested", html(&("<blockquote>".repeat(250) + "bottom"))),
        ("/loop", redirect("/loop")),
        ("/binary", Step::http(200, [0, 1, 2])),
        ("/file", redirect("file:///nothing")),
    ]);
    let paths = [
        "/long", "/huge", "/deep", "/wide", "/nested", "/loop", "/binary", "/file",
    ];
    let more = [
        call(
            "http_fetch",
            json!({"url": site.origin() + "/long", "offset": 40_001}),
        ),
        call("http_fetch", json!({"url": "file:///nothing"})),
    ];
    let steps = paths.map(|path| fetch(&site, path)).into_iter().chain(more);
    let results = Bench::default().turn(&["--auto"], steps);
    let wanted = [
        "go on with offset 40000",
        "only its first 10 MiB",
        "nest more than 256 deep",
        "more than 400000 tags",
        "bottom",
        "redirects more than 10 times",
        "not text or an image",
        "not an http or https address",
        "éEND",
        "not an http or https address",
    ];
    assert_eq!(results.len(), wanted.len());
    for (result, wanted) in results.iter().zip(wanted) {
        assert_holds_all(result, &[wanted]);
    }
}

#[test]
fn each_host_needs_permission_and_so_does_a_redirect_to_it() {
    let other = site([("/", html("other"))]);
    let first = site([("/", redirect(&other.origin()))]);
    let allowed = format!("http_fetch({}/*)", first.origin());
    let results = Bench::default().turn(&["--allowed-tools", &allowed], [fetch(&first, "/")]);
    assert_holds_all(&results[0], &["was not followed", "needs approval"]);

    let rule = format!(
        "[permission.http_fetch]\n\"{}/*\" = \"deny\"\n",
        other.origin()
    );
    let results = Bench::with_settings(&rule).turn(&["--auto"], [fetch(&first, "/")]);
    assert_holds_all(&results[0], &["was not followed", "denied"]);

    let (run, _) = Bench::default().attempt(&[], [fetch(&other, "/")]);
    run.failure(1, "needs approval");
    assert_eq!(other.connections(), 0);
}

fn search() -> Step {
    call("web_search", json!({"query": "redb & tantivy"}))
}

fn answer(body: Value) -> Step {
    Step::http(200, body.to_string())
}

#[test]
fn a_configured_service_is_searched() {
    let hits = json!([{"title": "Redb", "url": "https://redb.invalid/", "content": "A store", "description": "A store"}]);
    for (name, body, header, key) in [
        (
            "searxng",
            json!({"results": hits}),
            "authorization",
            "Bearer k-1",
        ),
        (
            "brave",
            json!({"web": {"results": hits}}),
            "x-subscription-token",
            "k-1",
        ),
    ] {
        let service = site([("/search", answer(body))]);
        let url = service.origin() + "/search";
        let settings =
            format!("[web_search]\nservice = \"{name}\"\nurl = \"{url}\"\napi_key = \"k-1\"\n");
        let results = Bench::with_settings(&settings).turn(&["--auto"], [search()]);
        assert_holds(&results[0], "Redb\nhttps://redb.invalid/\nA store");
        let request = service.received().remove(0);
        assert!(request.path.starts_with("/search?q=redb+%26+tantivy"));
        assert_eq!(request.headers[header], key);
    }
}

#[test]
fn a_provider_searches_where_it_can() {
    let (said, source) = (
        "It is a store.",
        json!({"title": "Redb", "url": "https://redb.invalid/", "uri": "https://redb.invalid/"}),
    );
    for api in Api::ALL {
        let bench = Bench::speaking(api, "");
        let steps = match api {
            Api::Chat => vec![search()],
            Api::Anthropic => vec![
                search(),
                answer(json!({"content": [
                    {"type": "web_search_tool_result", "content": [source]},
                    {"type": "text", "text": said, "citations": [source]},
                ]})),
            ],
            Api::Responses => vec![
                search(),
                answer(json!({"output": [
                    {"type": "web_search_call"},
                    {"type": "message", "content": [{"type": "output_text", "text": said, "annotations": [source]}]},
                ]})),
            ],
            Api::Gemini => {
                let candidate = json!({"content": {"parts": [{"text": said}]}, "groundingMetadata": {"groundingChunks": [{"web": source}]}});
                bench.mock.route(
                    "/v1/models/model:generateContent",
                    answer(json!({"candidates": [candidate]})),
                );
                vec![search()]
            }
        };
        let results = bench.turn(&["--auto"], steps);
        if api == Api::Chat {
            assert_holds_all(
                &results[0],
                &["there is no web search", "web_search.service"],
            );
            continue;
        }
        assert_holds(&results[0], "It is a store.\n\nRedb\nhttps://redb.invalid/");
        assert_eq!(results[0].matches("redb.invalid").count(), 1);
        let request = bench.mock.received().into_iter().rev().nth(1).unwrap().body;
        assert_holds(&request.to_string(), "redb & tantivy");
        assert_holds(&request["tools"].to_string().to_lowercase(), "search");
    }
}
