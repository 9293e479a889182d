//! The moments of the loop at which hooks, formatters and language servers get their turn.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kimbho_store::{Body, Call, Origin, SessionId, ToolResult};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::turn::{Flow, Turn};
use crate::app::App;
use crate::context::{History, inject};
use crate::error::{Error, Result};
use crate::hook::{self, Event, Hooks, Occasion, Permission, Reaction, Scene, dialect};
use crate::protocol::Ending;
use crate::tool::extra::patch;
use crate::tool::{Target, User, builtin};
use crate::{lsp, telemetry};

/// How often Stop hooks may send one turn back to work.
const MOST_REFUSED_STOPS: u32 = 8;

/// A session as hooks know it, from its first turn in this process.
#[derive(Default)]
pub(super) struct Visit {
    session: Option<SessionId>,
    /// What its start hooks have for the model, until that is stored.
    pub greeting: Vec<Body>,
}

/// A call as hooks have left it.
pub(super) struct Screened {
    /// With the tool's own name in place of the dispatcher's, and with any rewritten arguments.
    pub call: Call,
    /// False if it only asks for a description, or names no tool.
    pub is_of_tool: bool,
    pub refusal: Option<Error>,
    pub permission: Option<Permission>,
    /// What follows its result.
    pub feedback: String,
}

impl Screened {
    fn hear(&mut self, turn: &mut Turn, event: Event, reaction: Reaction) {
        if let Some(reason) = reaction.block.as_ref().or(reaction.halt.as_ref()) {
            self.refusal = Some(Error::new(format!("Denied by a {event} hook: {reason}")));
        }
        if let Some(input) = reaction.input {
            self.call.input = dialect::from_hook(&self.call.tool, input);
            self.feedback += &feedback(event, &["A hook changed this call's arguments.".into()]);
        }
        self.permission = reaction.permission.or(self.permission.take());
        self.feedback += &feedback(event, &reaction.context);
        turn.halt = turn.halt.take().or(reaction.halt);
    }
}

fn feedback(event: Event, texts: &[String]) -> String {
    let name = event.to_string();
    let tagged = texts.iter().map(|text| inject::hook(&name, text).text);
    tagged.map(|text| format!("\n\n{text}")).collect()
}

fn context(event: Event, texts: &[String]) -> Vec<Body> {
    let name = event.to_string();
    let tagged = texts.iter().map(|text| inject::hook(&name, text));
    tagged.map(Body::Context).collect()
}

impl Agent {
    /// Fires `event` in this session. `occasion` gives its names and details, if any hook listens.
    async fn fire(
        &self,
        turn: &Turn,
        event: Event,
        occasion: impl FnOnce() -> (Vec<String>, Value),
    ) -> Reaction {
        if !Hooks::of(&self.app).listen_to(event) {
            return Reaction::default();
        }
        let (own, parent) = (self.journal.id(), self.options.parent.as_ref());
        let scene = Scene {
            session: parent.map(|parent| parent.session).or(own),
            mode: turn.charter.gate.mode(),
            entries: self.history().entries(),
            subagent: parent.and(own).map(|id| (id, &*turn.charter.agent.name)),
        };
        self.fire_in(&scene, event, occasion(), &turn.cancel).await
    }

    async fn fire_in(
        &self,
        scene: &Scene<'_>,
        event: Event,
        (names, details): (Vec<String>, Value),
        cancel: &CancellationToken,
    ) -> Reaction {
        let occasion = Occasion {
            event,
            names,
            details,
        };
        let mut reaction = hook::fire(&self.app, &occasion, scene, cancel).await;
        for remark in reaction.remarks.drain(..) {
            self.link.warn(remark);
        }
        reaction
    }

    /// Starts the session for hooks, unless an earlier turn has.
    pub(super) async fn greet(&mut self, turn: &Turn) -> Result<()> {
        let hooks = Hooks::of(&self.app);
        self.pass_on_remarks();
        if self.options.parent.is_none() {
            let warnings = hooks.warnings.iter().cloned();
            warnings.for_each(|warning| self.link.warn_once(warning));
        }
        if hooks.all.is_empty() || Some(self.journal.reserve()?) == self.journal.visit.session {
            return Ok(());
        }
        let source = match self.journal.session().map(|session| &session.origin) {
            Some(Origin::Fork { at, .. }) if *at == self.history().head() => "fork",
            // An editor's new session is stored, empty, just before its first turn.
            Some(_) if self.history().head().is_some() => "resume",
            _ if self.journal.visit.session.is_some() => "clear",
            _ => "startup",
        };
        self.take_leave("clear", &turn.cancel).await;
        self.journal.visit = Visit {
            session: self.journal.id(),
            greeting: self.start_hooks(turn, source).await,
        };
        Ok(())
    }

    async fn start_hooks(&self, turn: &Turn, source: &str) -> Vec<Body> {
        let (event, name) = match self.options.parent {
            Some(_) if source == "compact" => return Vec::new(),
            Some(_) => (Event::SubagentStart, &*turn.charter.agent.name),
            None => (Event::SessionStart, source),
        };
        let details = || json!({"source": source, "model": turn.model.name});
        let reaction = self.fire(turn, event, || (vec![name.into()], details()));
        context(event, &reaction.await.context)
    }

    async fn take_leave(&mut self, reason: &str, cancel: &CancellationToken) {
        let Some(session) = self.journal.visit.session.take() else {
            return;
        };
        if self.options.parent.is_none() && Hooks::of(&self.app).listen_to(Event::SessionEnd) {
            let stored = || {
                let store = self.app.store()?;
                History::load(store, store.session(session)?.head)
            };
            // A session whose only prompt was blocked has none.
            let history = stored().unwrap_or_default();
            let scene = Scene {
                session: Some(session),
                mode: self.link.status().mode,
                entries: history.entries(),
                subagent: None,
            };
            let occasion = (vec![reason.to_owned()], json!({"reason": reason}));
            self.fire_in(&scene, Event::SessionEnd, occasion, cancel)
                .await;
        }
    }

    /// Ends the session for hooks, and sends what telemetry is left.
    pub async fn close(&mut self) {
        let cancel = CancellationToken::new();
        tokio::join!(self.take_leave("other", &cancel), telemetry::flush());
        self.pass_on_remarks();
    }

    pub(super) fn pass_on_remarks(&self) {
        let remarks = hook::take_remarks().into_iter();
        (remarks.chain(telemetry::take_failure())).for_each(|it| self.link.warn_once(it));
    }

    /// What hooks add to a prompt that a person gave. It is an error if they block it.
    pub(super) async fn screen_prompt(&self, turn: &Turn, prompt: &str) -> Flow<Vec<Body>> {
        let (event, mut bodies) = (Event::UserPromptSubmit, self.journal.visit.greeting.clone());
        if self.options.parent.is_some() || !Hooks::of(&self.app).listen_to(event) {
            return Ok(bodies);
        }
        let reaction = self.fire(turn, event, || (Vec::new(), json!({"prompt": prompt})));
        let reaction = reaction.await;
        if turn.cancel.is_cancelled() {
            return Err(Ending::Interrupted);
        }
        if let Some(reason) = reaction.block.or(reaction.halt) {
            return Err(Error::new(format!("a {event} hook blocked the prompt: {reason}")).into());
        }
        bodies.extend(context(event, &reaction.context));
        Ok(bodies)
    }

    /// Hooks look at one `file_path`, so they are shown a patch once for each of its files.
    async fn fire_for_call(
        &self,
        turn: &Turn,
        event: Event,
        call: &Call,
        result: Option<&ToolResult>,
    ) -> Reaction {
        let occasion = |file: Option<&PathBuf>| {
            let mut input = call.input.clone();
            if let (Some(fields), Some(file)) = (input.as_object_mut(), file) {
                fields.insert("file_path".into(), file.to_string_lossy().into());
            }
            let details = dialect::call(&self.app, &call.id.0, &call.tool, &input);
            let details = result.into_iter().fold(details, dialect::with_result);
            (dialect::names(&call.tool), details)
        };
        let files = match call.tool == "apply_patch" && Hooks::of(&self.app).listen_to(event) {
            true => edited(&self.app, call),
            false => BTreeSet::new(),
        };
        let mut reaction = self.fire(turn, event, || occasion(files.first())).await;
        for file in files.iter().skip(1) {
            reaction = reaction.and_part(self.fire(turn, event, || occasion(Some(file))).await);
        }
        reaction
    }

    /// Shows a call to the PreToolUse hooks.
    pub(super) async fn screen_call(&self, turn: &mut Turn, call: &Call) -> Screened {
        let mut screened = Screened {
            call: call.clone(),
            is_of_tool: false,
            refusal: None,
            permission: None,
            feedback: String::new(),
        };
        match self.target(turn, call) {
            _ if turn.halt.is_some() => screened.refusal = Some(Error::new(inject::NOT_RUN)),
            Err(error) => screened.refusal = Some(error),
            Ok(Target::Description(_)) => {}
            Ok(Target::Tool { name, input, .. }) => {
                (screened.call.tool, screened.call.input) = (name, input);
                screened.is_of_tool = true;
                let reaction = self.fire_for_call(turn, Event::PreToolUse, &screened.call, None);
                let reaction = reaction.await;
                screened.hear(turn, Event::PreToolUse, reaction);
            }
        }
        screened
    }

    /// Lets hooks answer in the user's place. Returns whether the call must be judged again.
    pub(super) async fn consult_hooks(&self, turn: &mut Turn, screened: &mut Screened) -> bool {
        let event = Event::PermissionRequest;
        let reaction = self.fire_for_call(turn, event, &screened.call, None).await;
        screened.hear(turn, event, reaction);
        Hooks::of(&self.app).listen_to(event)
    }

    /// Tells hooks that the user is being asked.
    pub(super) async fn notify_hooks(&self, turn: &Turn, tool: &str) {
        let kind = "permission_prompt";
        let message = format!("kimbho needs your permission to use {tool}");
        let details = json!({"notification_type": kind, "title": "kimbho", "message": message});
        self.fire(turn, Event::Notification, || {
            (vec![kind.to_owned()], details)
        })
        .await;
    }

    /// Takes a call that has run through the formatter, the hooks and the language server. Returns
    /// why a hook ends the turn, if one does.
    pub(super) async fn follow_up(
        &self,
        turn: &Turn,
        call: &Call,
        result: &mut ToolResult,
    ) -> Option<String> {
        let (app, warn) = (&*self.app, |error: Error| {
            self.link.warn_once(error.message)
        });
        let event = match result.is_error {
            true => Event::PostToolUseFailure,
            false => Event::PostToolUse,
        };
        let is_followed = Hooks::of(app).listen_to(event)
            || [lsp::Kind::Formatter, lsp::Kind::Server]
                .iter()
                .any(|kind| kind.is_on(app));
        let paths = edited(app, call).into_iter().filter(|_| is_followed);
        let reply = self.history().reply().map_or(0, |(at, _)| at);
        let earlier = &self.history().entries()[reply..];
        // The reply's later edits quote the file as the model left it, and may mend its faults.
        let edits: Vec<(lsp::Edit, bool)> = paths
            .filter_map(|path| {
                let edit = lsp::Edit::new(app, &path, result, earlier)?;
                Some((edit, !self.is_edited_later(call, &path)))
            })
            .collect();
        let last_edits = || edits.iter().filter(|(_, is_last)| *is_last);
        for (edit, _) in last_edits() {
            edit.format(&turn.cancel).await.unwrap_or_else(warn);
        }
        let reaction = self.fire_for_call(turn, event, call, Some(result)).await;
        for (edit, _) in &edits {
            edit.record(result).unwrap_or_else(warn);
        }
        let check = async {
            lsp::note_changes(app, &result.changes).await;
            for (edit, _) in last_edits() {
                edit.check(result).await.unwrap_or_else(warn);
            }
        };
        turn.cancel.run_until_cancelled(check).await;
        result.text += &feedback(
            event,
            &[Vec::from_iter(reaction.block), reaction.context].concat(),
        );
        reaction.halt
    }

    fn is_edited_later(&self, call: &Call, path: &Path) -> bool {
        let open = self
            .history()
            .open_calls()
            .into_iter()
            .flat_map(|(_, calls)| calls);
        open.filter(|other| other.id != call.id)
            .any(|other| edited(&self.app, &other).contains(path))
    }

    /// Whether the turn may end. If not, the model has been told why.
    pub(super) async fn may_stop(&mut self, turn: &mut Turn) -> Flow<bool> {
        let (event, names) = match self.options.parent {
            Some(_) => (Event::SubagentStop, vec![turn.charter.agent.name.clone()]),
            None => (Event::Stop, Vec::new()),
        };
        let details = || json!({"stop_hook_active": turn.refused_stops > 0, "last_assistant_message": turn.text});
        let reaction = self.fire(turn, event, || (names, details())).await;
        let warning = match (reaction.halt, reaction.block) {
            (None, None) => return Ok(true),
            (Some(reason), _) => format!("a {event} hook ended the turn: {reason}"),
            (None, Some(reason)) if turn.refused_stops == MOST_REFUSED_STOPS => format!(
                "the turn ends, though a {event} hook still objects after {MOST_REFUSED_STOPS} rounds: {reason}"
            ),
            (None, Some(reason)) => {
                turn.refused_stops += 1;
                self.journal
                    .append(context(event, &[vec![reason], reaction.context].concat()))?;
                return Ok(false);
            }
        };
        self.link.warn(warning);
        Ok(true)
    }

    /// Hooks can block only a compaction that the user asked for, since a turn needs the others.
    pub(super) async fn before_compaction(
        &self,
        turn: &Turn,
        trigger: &str,
        focus: Option<&str>,
    ) -> Result<()> {
        let details = json!({"trigger": trigger, "custom_instructions": focus.unwrap_or_default()});
        let reaction = self.fire(turn, Event::PreCompact, || (vec![trigger.into()], details));
        match reaction.await.block.filter(|_| trigger == "manual") {
            Some(reason) => Err(Error::new(format!(
                "a PreCompact hook blocked it: {reason}"
            ))),
            None => Ok(()),
        }
    }

    pub(super) async fn after_compaction(
        &mut self,
        turn: &Turn,
        trigger: &str,
        summary: &str,
    ) -> Result<()> {
        let details = || json!({"trigger": trigger, "compact_summary": summary});
        self.fire(turn, Event::PostCompact, || {
            (vec![trigger.into()], details())
        })
        .await;
        let greeting = self.start_hooks(turn, "compact").await;
        self.journal.append(greeting)
    }
}

/// The paths that a call of an editing tool names.
fn edited(app: &App, call: &Call) -> BTreeSet<PathBuf> {
    let written = match call.tool.to_lowercase().as_str() {
        "write" | "edit" => Vec::from_iter(call.input["path"].as_str().map(String::from)),
        "apply_patch" => patch::named_paths(&call.input),
        _ => Vec::new(),
    };
    written
        .iter()
        .map(|path| builtin::locate(app, path))
        .collect()
}
