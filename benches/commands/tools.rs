//! Times a tool from the request that the model answers with its call to the next request.

use crate::support::mock::{Step, tool_results};
use crate::table::Table;
use crate::world::{World, cases};

pub fn time(world: &mut World, rounds: usize, table: &mut Table) {
    for group in include_str!("tools.txt").split("\n\n") {
        let (mut steps, mut calls) = (Vec::new(), Vec::new());
        for round in 1..=rounds {
            world.values.insert("round", round.to_string());
            for case in cases(group) {
                let (tool, input, expected) = (case[0], case[1], case[2]);
                let filled = serde_json::from_str(&world.fill(input)).unwrap();
                steps.push(Step::call(tool, filled));
                calls.push((format!("Tool `{tool} {input}`"), expected));
            }
        }
        let (run, asked) = world.turn(steps);
        let results = tool_results(&world.mock.last_request());
        for (number, (row, expected)) in calls.into_iter().enumerate() {
            let timing = match results.get(number) {
                Some(result) if result.contains(expected) => Ok(asked[number + 1] - asked[number]),
                seen => Err(seen.unwrap_or(&run.stderr).clone()),
            };
            table.add_timing(row, timing);
        }
    }
}
