//! Times commands: as whole processes, and in the interface from Enter until their output shows.

use std::io::Write;
use std::process::Stdio;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use regex::Regex;

use crate::support::home::Run;
use crate::support::pty::{ENTER, ESC, Pty, READY};
use crate::table::{Table, Timing};
use crate::world::{World, cases};

const CASES: &str = include_str!("commands.txt");
const COLUMNS: u16 = 160;
const ROWS: u16 = 50;
const PATIENCE: Duration = Duration::from_secs(30);
/// Lets the interface finish with one command before the next.
const PAUSE: Duration = Duration::from_millis(60);
/// Lets the interface finish what it does in the background at its start.
const SETTLING: Duration = Duration::from_secs(2);

/// What later cases take from earlier output.
static PRINTED: LazyLock<[(&str, Regex); 2]> = LazyLock::new(|| {
    [
        ("id", Regex::new(r"(?:\b|m)([0-9a-f]{8}) ").unwrap()),
        ("worktree", Regex::new(r"worktrees/([\w-]+)").unwrap()),
    ]
});

pub fn time(world: &mut World, rounds: usize, table: &mut Table) {
    for _ in 0..rounds {
        for case in cases(CASES) {
            let timing = match case[0] {
                "start" => start(world, case[1], case[2]),
                "shell" | "both" => shell(world, case[1], case[2], case.get(3).unwrap_or(&"")),
                _ => continue,
            };
            table.add_timing(format!("`kimbho {}`", case[1]), timing);
        }
        let mut terminal = open(world);
        table.add_figure(
            "Idle memory, MB".into(),
            resident_megabytes(world, &terminal),
        );
        for case in cases(CASES).filter(|case| ["slash", "screen", "both"].contains(&case[0])) {
            let timing = slash(world, &terminal, case[1], case[2]);
            if timing.is_err() {
                drop(terminal);
                terminal = open(world);
            } else if case[0] == "screen" {
                terminal.send(ESC);
            }
            table.add_timing(format!("`/{}`", case[1]), timing);
        }
    }
    for case in cases(CASES).filter(|case| case[0] == "last") {
        let timing = shell(world, case[1], case[2], case.get(3).unwrap_or(&""));
        table.add_timing(format!("`kimbho {}`", case[1]), timing);
    }
}

fn open(world: &mut World) -> Pty {
    let terminal = Pty::start(command(world, "resume {session}"), COLUMNS, ROWS);
    terminal.wait_for(READY);
    sleep(SETTLING);
    terminal
}

fn command(world: &mut World, line: &str) -> std::process::Command {
    let words = shlex::split(&world.fill(line)).unwrap();
    world.command(&Vec::from_iter(words.iter().map(String::as_str)))
}

fn shell(world: &mut World, line: &str, expected: &str, input: &str) -> Timing {
    let mut command = command(world, line);
    let began = Instant::now();
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let (time, run) = (began.elapsed(), Run::from(output));
    let printed = run.stdout + &run.stderr;
    note_values(world, &printed);
    let has_worked = run.status == Some(0) && printed.contains(expected);
    has_worked.then_some(time).ok_or(printed)
}

fn start(world: &mut World, line: &str, expected: &str) -> Timing {
    let command = command(world, line);
    let began = Instant::now();
    written_after(&Pty::start(command, COLUMNS, ROWS), 0, began, expected)
}

fn slash(world: &mut World, terminal: &Pty, line: &str, expected: &str) -> Timing {
    terminal.paste(&format!("/{} ", world.fill(line)));
    sleep(PAUSE);
    let (before, began) = (terminal.written(0).len(), Instant::now());
    terminal.send(ENTER);
    let timing = written_after(terminal, before, began, expected);
    sleep(PAUSE);
    note_values(world, &terminal.written(before));
    timing
}

fn written_after(terminal: &Pty, before: usize, began: Instant, expected: &str) -> Timing {
    while !terminal.written(before).contains(expected) {
        if began.elapsed() > PATIENCE {
            let screen = terminal.screen().replace('─', "");
            return Err(Vec::from_iter(screen.split_whitespace()).join(" "));
        }
        sleep(Duration::from_micros(200));
    }
    Ok(began.elapsed())
}

fn note_values(world: &mut World, printed: &str) {
    for (name, pattern) in &*PRINTED {
        if let Some(found) = pattern.captures(printed) {
            world.values.insert(name, found[1].to_owned());
        }
    }
}

fn resident_megabytes(world: &World, terminal: &Pty) -> f64 {
    let id = terminal.child.id().to_string();
    let run = Run::of(world.home.program("ps").args(["-o", "rss=", "-p", &id]));
    run.stdout.trim().parse::<f64>().unwrap() / 1e3
}
