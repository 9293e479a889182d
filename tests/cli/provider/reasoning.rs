//! Reasoning goes back unchanged to the model that made it, and to no other.

use serde_json::{Value, json};

use super::{read_notes, with_notes};
use crate::support::home::Home;
use crate::support::mock::{Api, Mock, Step, assert_extends, messages, tool_results, whole_text};

fn holds_reasoning(request: &Value) -> bool {
    let text = whole_text(request);
    text.contains("signed-") || text.contains("Pondering")
}

#[test]
fn reasoning_survives_a_restart_and_is_left_out_for_another_model() {
    for api in Api::ALL {
        let (home, mock) = with_notes(
            api,
            [
                read_notes().with_reasoning("Pondering é\n"),
                Step::text("one"),
                Step::text("two"),
                Step::text("three"),
            ],
        );
        home.run(&["run", "go"]).success();
        home.run(&["run", "--continue", "again"]).success();
        home.run(&["run", "--continue", "-m", "mock/other", "and again"])
            .success();
        let requests = mock.requests();
        assert_eq!(
            requests.iter().map(holds_reasoning).collect::<Vec<_>>(),
            [false, true, true, false],
            "{api:?}"
        );
        assert_extends(&requests[1], &requests[2]);
    }
}

#[test]
fn refused_reasoning_is_dropped_once_and_for_good() {
    let refusals = [
        (
            Api::Anthropic,
            "messages.1.content.0: Invalid `signature` in `thinking` block",
        ),
        (
            Api::Responses,
            "The encrypted content could not be verified.",
        ),
        (Api::Gemini, "Corrupted thought signature."),
        (Api::Chat, "property 'reasoning_content' is unsupported"),
    ];
    for (api, refusal) in refusals {
        let steps = [
            read_notes().with_reasoning("Pondering"),
            Step::error(400, refusal),
            Step::text("one"),
            Step::text("two"),
        ];
        let (home, mock) = with_notes(api, steps);
        home.run(&["run", "go"]).success();
        home.run(&["run", "--continue", "again"]).success();
        let requests = mock.requests();
        assert_eq!(
            requests.iter().map(holds_reasoning).collect::<Vec<_>>(),
            [false, true, false, false],
            "{api:?}"
        );
        assert_extends(&requests[2], &requests[3]);
    }
}

#[test]
fn a_second_refusal_of_reasoning_is_final() {
    let refusal = || Step::error(400, "Invalid `signature` in `thinking` block");
    let (home, mock) = with_notes(
        Api::Anthropic,
        [
            read_notes().with_reasoning("Pondering"),
            refusal(),
            refusal(),
            Step::text("never"),
        ],
    );
    home.run(&["run", "go"]).failure(1, "signature");
    assert_eq!(mock.requests().len(), 3);
}

#[test]
fn reasoning_without_its_encrypted_content_is_left_out_whole() {
    let done = |item: Value| json!({"type": "response.output_item.done", "item": item});
    let first = Step::events([
        done(json!({"type": "reasoning", "id": "rs_bare", "summary": []})),
        done(json!({"type": "function_call", "call_id": "c", "name": "list", "arguments": "{}"})),
        json!({"type": "response.completed", "response": {}}),
    ]);
    let (home, mock) = with_notes(Api::Responses, [first, Step::text("done")]);
    home.run(&["run", "go"]).success();
    let request = mock.last_request();
    assert!(!whole_text(&request).contains("rs_bare"));
    assert_eq!(
        (&request["store"], &request["include"]),
        (&json!(false), &json!(["reasoning.encrypted_content"]))
    );
}

#[test]
fn redacted_thinking_keeps_its_place_between_calls() {
    let blocks = [
        json!({"type": "redacted_thinking", "data": "one"}),
        json!({"type": "tool_use", "id": "a", "name": "list", "input": {}}),
        json!({"type": "redacted_thinking", "data": "two"}),
        json!({"type": "text", "text": "And:"}),
        json!({"type": "tool_use", "id": "b", "name": "read", "input": {"path": "notes.txt"}}),
    ];
    let events = (0..).zip(&blocks).map(|(index, block)| json!({"type": "content_block_start", "index": index, "content_block": block}));
    let (home, mock) = with_notes(
        Api::Anthropic,
        [
            Step::events(events.chain([json!({"type": "message_stop"})])),
            Step::text("done"),
        ],
    );
    home.run(&["run", "go"]).success();
    assert_eq!(messages(&mock.last_request())[1]["content"], json!(blocks));
}

#[test]
fn a_gateways_reasoning_details_and_call_signatures_come_back() {
    let detail = |fields: Value| json!({"choices": [{"delta": {"reasoning": fields["text"], "reasoning_details": [fields]}}]});
    let extra = json!({"google": {"thought_signature": "sig"}});
    let call =
        json!({"id": "a", "function": {"name": "list", "arguments": "{}"}, "extra_content": extra});
    let first = Step::events([
        detail(json!({"type": "reasoning.text", "index": 0, "text": "Pon"})),
        detail(json!({"type": "reasoning.text", "index": 0, "text": "der"})),
        detail(json!({"type": "reasoning.text", "index": 0, "signature": "s"})),
        detail(json!({"type": "reasoning.encrypted", "index": 1, "data": "d"})),
        json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}),
    ]);
    let (home, mock) = with_notes(Api::Chat, [first, Step::text("done")]);
    home.run(&["run", "go"]).success();
    let reply = messages(&mock.last_request())
        .into_iter()
        .find(|message| message["role"] == "assistant")
        .unwrap();
    let details = json!([
        {"type": "reasoning.text", "index": 0, "text": "Ponder", "signature": "s"},
        {"type": "reasoning.encrypted", "index": 1, "data": "d"},
    ]);
    assert_eq!(
        (
            &reply["reasoning_details"],
            &reply["tool_calls"][0]["extra_content"]
        ),
        (&details, &extra)
    );
}

#[test]
fn one_session_passes_through_all_four_formats_and_back() {
    let home = Home::default();
    home.write("notes.txt", "plum");
    let mocks = Api::ALL.map(|api| (api.name(), Mock::start(api, [])));
    home.configure(
        &mocks
            .iter()
            .map(|(id, mock)| mock.provider(id))
            .collect::<String>(),
    );
    for (turn, (id, mock)) in mocks.iter().chain(&mocks).enumerate() {
        mock.push([
            read_notes().with_reasoning("Pondering"),
            Step::text(format!("answer {turn}")),
        ]);
        let model = format!("{id}/model");
        let args = ["run", "-m", &model, "go", "--continue"];
        home.run(&args[..if turn == 0 { 4 } else { 5 }]).success();
        let request = mock.last_request();
        assert_eq!(tool_results(&request).len(), turn + 1);
        assert!(
            (0..turn).all(|earlier| whole_text(&request).contains(&format!("answer {earlier}")))
        );
    }
}

#[test]
fn effort_reaches_each_providers_own_control() {
    let cases = [
        (Api::Chat, "model", "/reasoning_effort", json!("high")),
        (Api::Responses, "model", "/reasoning/effort", json!("high")),
        (
            Api::Anthropic,
            "claude-opus-4-7",
            "/output_config/effort",
            json!("high"),
        ),
        (
            Api::Anthropic,
            "claude-opus-4-7",
            "/thinking",
            json!({"type": "adaptive", "display": "summarized"}),
        ),
        (
            Api::Anthropic,
            "claude-haiku-4-5",
            "/thinking",
            json!({"type": "enabled", "budget_tokens": 16000}),
        ),
        (
            Api::Gemini,
            "gemini-3.5-flash",
            "/generationConfig/thinkingConfig/thinkingLevel",
            json!("HIGH"),
        ),
        (
            Api::Gemini,
            "gemini-2.5-pro",
            "/generationConfig/thinkingConfig/thinkingBudget",
            json!(16000),
        ),
    ];
    for (api, model, place, value) in cases {
        let (home, mock) = with_notes(api, [Step::text("done")]);
        home.run(&["/effort", "HIGH"]).success();
        home.run(&["run", "-m", &format!("mock/{model}"), "go"])
            .success();
        assert_eq!(
            mock.last_request().pointer(place),
            Some(&value),
            "{api:?} {model}"
        );
    }
}

#[test]
fn an_effort_that_the_model_lacks_gives_way_to_a_common_one_and_then_to_none() {
    let refusal = || Step::error(400, "Unsupported value for 'reasoning_effort'");
    let (home, mock) = with_notes(Api::Chat, [refusal(), refusal(), Step::text("done")]);
    let run = home.run(&["run", "-c", "effort=max", "go"]).success();
    assert!(run.stderr.contains("reasoning_effort"));
    assert_eq!(
        super::values(&mock.requests(), "reasoning_effort"),
        [json!("max"), json!("high"), Value::Null]
    );
}
