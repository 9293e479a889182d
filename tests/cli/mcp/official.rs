//! Against the protocol's own reference server and SDK.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde_json::json;

use crate::support::bench::Bench;
use crate::support::home::{Home, Run};
use crate::support::mock::{Step, whole_text};
use crate::support::output::assert_holds;

fn package(path: &str) -> PathBuf {
    let folder = std::env::var_os("KIMBHO_TEST_NODE").expect("KIMBHO_TEST_NODE is not set");
    (PathBuf::from(folder).join("node_modules/@modelcontextprotocol")).join(path)
}

fn use_everything(bench: &Bench) {
    bench.add_settings("startup_seconds = 300");
    let search = json!({"name": "mcp__all", "input": {"query": "sum of numbers"}});
    let (results, run) = bench.calling(
        &["--auto"],
        &[
            ("use_tool", search),
            ("mcp__all__get-sum", json!({"a": 40, "b": 2})),
            ("mcp__all__get-sum", json!({"a": "x"})),
            (
                "mcp__all__get-structured-content",
                json!({"location": "Chicago"}),
            ),
            (
                "mcp__all__trigger-long-running-operation",
                json!({"duration": 0.1, "steps": 2}),
            ),
            ("mcp__all__read_resource", json!({})),
            (
                "mcp__all__read_resource",
                json!({"uri": "demo://resource/dynamic/text/3"}),
            ),
            ("mcp__all__get-tiny-image", json!({})),
        ],
    );
    let wanted = [
        "mcp__all__get-sum:",
        "42",
        "nvalid",
        "humidity",
        "completed",
        "demo://",
        "Resource 3",
    ];
    results
        .iter()
        .zip(wanted)
        .for_each(|(result, wanted)| assert_holds(result, wanted));
    assert_holds(&bench.mock.last_request().to_string(), "image/png;base64,");
    assert!(run.warnings().is_empty(), "{run:?}");

    bench.mock.push([Step::text("done")]);
    bench.run(&["/mcp__all__args-prompt", "Oslo"]).success();
    let request = whole_text(&bench.mock.last_request());
    assert_holds(&request, "Oslo");
    assert_holds(&request, "mcp__all__get-sum");
}

#[test]
#[ignore = "needs node and @modelcontextprotocol/server-everything"]
fn the_reference_server_works_over_stdio() {
    let bench = Bench::default();
    let command = json!(["node", package("server-everything/dist/index.js")]);
    bench.add_settings(&format!("[mcp.all]\ncommand = {command}"));
    use_everything(&bench);
}

#[test]
#[ignore = "needs node and @modelcontextprotocol/server-everything"]
fn the_reference_server_works_over_http() {
    // Its own launcher listens on a fixed port of every address. This ends when its input does.
    const SERVER: &str = r#"
        const { StreamableHTTPServerTransport } = await import(process.argv[1]);
        const { createServer } = await import(process.argv[2]);
        const sessions = new Map();
        const listener = (await import("node:http")).createServer(async (request, response) => {
            let transport = sessions.get(request.headers["mcp-session-id"]);
            if (!transport) {
                transport = new StreamableHTTPServerTransport({
                    sessionIdGenerator: () => crypto.randomUUID(),
                    onsessioninitialized: (id) => sessions.set(id, transport),
                });
                await createServer().server.connect(transport);
            }
            await transport.handleRequest(request, response);
        }).listen(0, "127.0.0.1", () => console.log(String(listener.address().port)));
        process.stdin.resume().on("end", () => process.exit());
    "#;
    let bench = Bench::default();
    let mut node = bench.program("node");
    node.args(["--input-type=module", "-e", SERVER])
        .arg(package("sdk/dist/esm/server/streamableHttp.js"))
        .arg(package("server-everything/dist/server/index.js"));
    let mut server = node.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines();
    let port = lines.next().expect("the server did not start").unwrap();
    bench.add_settings(&format!("[mcp.all]\nurl = 'http://127.0.0.1:{port}/mcp'"));
    use_everything(&bench);
    server.wait().unwrap();
}

#[test]
#[ignore = "needs node and @modelcontextprotocol/sdk"]
fn the_official_sdk_uses_mcp_serve() {
    const CLIENT: &str = r#"
        const [, sdk, command] = process.argv;
        const { Client } = await import(`${sdk}/index.js`);
        const { StdioClientTransport } = await import(`${sdk}/stdio.js`);
        const client = new Client({ name: "sdk", version: "1" });
        await client.connect(new StdioClientTransport({ command, args: ["mcp", "serve"], env: process.env }));
        await client.ping();
        console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));
        for (const [name, input] of [
            ["search", { query: "retry with backoff" }],
            ["repo_query", { kind: "definitions", name: "retry_with_backoff" }],
            ["remember", { text: "The staging database is called heron" }],
            ["recall", { query: "staging database" }],
        ]) console.log(JSON.stringify((await client.callTool({ name, arguments: input })).content[0].text));
        await client.close();
    "#;
    let home = Home::default();
    home.write("retry.rs", "fn retry_with_backoff() {}\n");
    let mut node = home.program("node");
    node.args(["--input-type=module", "-e", CLIENT])
        .arg(package("sdk/dist/esm/client"))
        .arg(env!("CARGO_BIN_EXE_kimbho"));
    let rows = Run::of(&mut node).success().rows();
    assert_eq!(
        rows[0],
        json!(["search", "repo_query", "recall", "remember"])
    );
    for (index, wanted) in (1..).zip(["retry.rs", "retry.rs", "Saved", "heron"]) {
        assert_holds(rows[index].as_str().unwrap(), wanted);
    }
}
