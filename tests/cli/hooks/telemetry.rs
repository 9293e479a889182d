//! Exports, decoded with OpenTelemetry's own types.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, Uri};
use bstr::ByteSlice;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use prost::Message;
use serde_json::json;

use crate::support::bench::obliging;
use crate::support::home::{Home, Run};
use crate::support::steps::write;

struct Collector {
    address: String,
    posts: Arc<Mutex<Vec<(Uri, HeaderMap, Bytes)>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Collector {
    fn start() -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let posts = Arc::new(Mutex::new(Vec::new()));
        let kept = Arc::clone(&posts);
        let keep = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            kept.lock().unwrap().push((uri, headers, body));
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(keep)).into_future());
        Self {
            address,
            posts,
            _runtime: runtime,
        }
    }

    fn posted(&self, path: &str) -> (HeaderMap, Bytes) {
        let posts = self.posts.lock().unwrap();
        let (_, headers, body) = posts
            .iter()
            .find(|(uri, ..)| uri.path() == path)
            .expect(path);
        (headers.clone(), body.clone())
    }
}

fn run(home: &Home, variables: &[(&str, &str)]) -> Run {
    let mut command = home.command(&["run", "--auto", "PRIVATE prompt"]);
    command.env("OTEL_EXPORTER_OTLP_TIMEOUT", "100000");
    Run::of(command.envs(variables.iter().copied())).success()
}

fn value(attributes: &[KeyValue], key: &str) -> Value {
    let found = attributes.iter().find(|it| it.key == key).expect(key);
    found.value.clone().unwrap().value.unwrap()
}

#[test]
fn a_turn_is_exported_without_prompts_code_or_paths() {
    let calls = write("PRIVATE.txt", "PRIVATE code")
        .and_call("read", json!({"path": "PRIVATE-absent"}))
        .and_call("PRIVATE", json!({}));
    let ((home, _mock), collector) = (obliging("", [calls]), Collector::start());
    let variables = [
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            &*format!("{}/base/", collector.address),
        ),
        (
            "OTEL_EXPORTER_OTLP_HEADERS",
            "Authorization=Basic%20a+b==, x-team = core",
        ),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=a%2Cb"),
    ];
    run(&home, &variables);

    let ((headers, traces), (_, logs)) = (
        collector.posted("/base/v1/traces"),
        collector.posted("/base/v1/logs"),
    );
    assert!(headers["authorization"] == "Basic a+b==" && headers["x-team"] == "core");
    assert_eq!(headers["content-type"], "application/x-protobuf");
    for body in [&traces, &logs] {
        assert!(!body.contains_str("PRIVATE") && !body.contains_str(home.base.to_str().unwrap()));
    }
    let traces = ExportTraceServiceRequest::decode(traces)
        .unwrap()
        .resource_spans
        .remove(0);
    let resource = traces.resource.unwrap().attributes;
    assert_eq!(value(&resource, "team"), Value::StringValue("a,b".into()));
    let spans = &traces.scope_spans[0].spans;
    let outline: Vec<_> = spans
        .iter()
        .map(|it| (&*it.name, it.status.is_some()))
        .collect();
    let expected = [
        ("chat model", false),
        ("execute_tool write", false),
        ("execute_tool read", true),
        ("chat model", false),
        ("invoke_agent kimbho", false),
    ];
    assert_eq!(outline, expected);
    let (turn, parts) = spans.split_last().unwrap();
    assert!(
        parts
            .iter()
            .all(|it| it.parent_span_id == turn.span_id && it.trace_id == turn.trace_id)
    );
    assert_eq!(
        value(&turn.attributes, "gen_ai.usage.input_tokens"),
        Value::IntValue(200)
    );
    let logs = ExportLogsServiceRequest::decode(logs).unwrap();
    assert_eq!(
        logs.resource_logs[0].scope_logs[0].log_records.len(),
        spans.len()
    );
}

#[test]
fn it_is_off_until_enabled_and_a_saved_disable_beats_the_environment() {
    let ((home, _mock), collector) = (obliging("", []), Collector::start());
    let posts = || collector.posts.lock().unwrap().len();
    home.write(
        ".kimbho/config.toml",
        format!("telemetry.endpoint = '{}'", collector.address),
    );
    assert_eq!(home.rows(&["telemetry"])[0]["enabled"], false);
    run(&home, &[]);
    assert_eq!(posts(), 0);

    home.run(&["telemetry", "enable"]).failure(2, "--endpoint");
    home.run(&["telemetry", "enable", "--endpoint", "localhost:1"])
        .failure(2, "http://");
    home.run(&["telemetry", "enable", "--endpoint", &collector.address])
        .success();
    run(&home, &[]);
    assert_eq!(posts(), 2);

    home.run(&["telemetry", "disable"]).success();
    run(
        &home,
        &[
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.address),
            ("KIMBHO_TELEMETRY_ENABLED", "true"),
        ],
    );
    assert_eq!(posts(), 2);
}

#[test]
fn a_collector_that_never_answers_costs_one_warning() {
    let ((home, _mock), silent) = (obliging("", []), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = format!("http://user:hunter2@{}", silent.local_addr().unwrap());
    let mut command = home.command(&["run", "go"]);
    let run = Run::of(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", address)).success();
    assert_eq!(
        run.stderr.matches("telemetry was not sent").count(),
        1,
        "{run:?}"
    );
    assert!(run.stdout == "Done\n" && !run.stderr.contains("hunter2"));
}
