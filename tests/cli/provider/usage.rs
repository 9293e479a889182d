//! Tokens and cost.

use serde_json::{Value, json};

use super::{answer, read_notes, values, with_notes};
use crate::support::home::Home;
use crate::support::mock::{Api, Mock, Step};

const PRICES: &str =
    "providers.mock.models.model.cost = { input = 2, output = 10, cache_read = 0.5 }\n";

fn report(home: &Home, by: &str) -> Vec<Value> {
    home.run(&["usage", "--json", "--by", by]).success().rows()
}

#[test]
fn tokens_cache_hits_and_cost_are_reported_by_step_session_day_and_model() {
    for api in Api::ALL {
        let steps = [
            read_notes().with_usage(125_000, 25_000),
            Step::text("done")
                .with_usage(125_000, 0)
                .with_cached(125_000),
        ];
        let (home, mock) = with_notes(api, steps);
        home.configure(&format!("{}{PRICES}", mock.config_with_context(1_000_000)));
        home.run(&["run", "go"]).success();
        assert_eq!(values(&report(&home, "step"), "cost"), [0.5, 0.0625]);
        for by in ["session", "model", "day"] {
            // The run may have crossed midnight.
            let sum = |key: &str| {
                values(&report(&home, by), key)
                    .iter()
                    .map(|figure| figure.as_f64().unwrap())
                    .sum::<f64>()
            };
            assert_eq!(
                ["input_tokens", "cache_read_tokens", "cost"].map(sum),
                [250_000.0, 125_000.0, 0.5625],
                "{api:?} by {by}"
            );
        }
        let shown = home.run(&["/usage", "--continue"]).success().stdout;
        assert!(
            ["This session", "250,000", "50%", "$0.5625", "█"]
                .iter()
                .all(|part| shown.contains(part)),
            "{shown}"
        );
    }
}

#[test]
fn an_unknown_price_or_count_reads_unknown_and_not_zero() {
    let uncounted =
        Step::events([json!({"choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}]})]);
    for (step, prices) in [(Step::text("hi"), ""), (uncounted, PRICES)] {
        let (home, mock) = with_notes(Api::Chat, [step]);
        home.configure(&format!("{}{prices}", mock.config()));
        home.run(&["run", "go"]).success();
        let shown = home.run(&["usage"]).success().stdout;
        assert!(shown.contains("unknown") && !shown.contains('$'), "{shown}");
        assert_eq!(report(&home, "model")[0]["cost"], Value::Null);
    }
}

#[test]
fn a_gateways_own_cost_and_credits_are_reported() {
    let usage = json!({"prompt_tokens": 5, "completion_tokens": 5, "cost": 0.25});
    let step = Step::events([
        json!({"choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}]}),
        json!({"usage": usage}),
    ]);
    let (home, mock) = (Home::default(), Mock::start(Api::Chat, [step]));
    mock.route(
        "/v1/credits",
        answer(json!({"data": {"total_credits": 10, "total_usage": 2.5}})),
    );
    home.configure(&mock.provider("openrouter"));
    home.run(&["run", "go"]).success();
    let shown = home.run(&["usage"]).success().stdout;
    assert!(
        shown.contains("$0.2500") && shown.contains("7.50 USD"),
        "{shown}"
    );

    mock.route("/v1/credits", Step::error(403, "only management keys"));
    mock.route("/v1/key", answer(json!({"data": {"limit_remaining": 3}})));
    assert!(home.run(&["usage"]).success().stdout.contains("3.00 USD"));
}

#[test]
fn max_cost_stops_a_run_at_its_limit() {
    let (home, mock) = with_notes(Api::Chat, vec![read_notes().with_usage(0, 50_000); 5]);
    home.configure(&format!("{}{PRICES}", mock.config()));
    home.run(&["run", "--max-cost", "0.9", "go"])
        .failure(1, "--max-cost");
    assert_eq!(mock.requests().len(), 2);
}
