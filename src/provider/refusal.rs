//! Reads what a server means by a refusal from its status and its words.

use super::preset::Quirk;
use super::trouble::Kind;

/// What a refusal says, in lower case, and what that means. All the parts of a wording must occur.
const WORDINGS: &[(&[&str], Kind)] = &[
    (&["context_length_exceeded"], Kind::Overflow),
    (&["exceed", "context window"], Kind::Overflow),
    (&["exceed", "context size"], Kind::Overflow),
    (&["exceed", "context length"], Kind::Overflow),
    (&["exceed", "context limit"], Kind::Overflow),
    (&["exceed", "model token limit"], Kind::Overflow),
    (&["exceed", "prompt token count"], Kind::Overflow),
    (&["exceed", "maximum allowed input length"], Kind::Overflow),
    (&["longer than", "context length"], Kind::Overflow),
    (&["range of input length"], Kind::Overflow),
    (&["maximum context length"], Kind::Overflow),
    (&["maximum prompt length"], Kind::Overflow),
    (&["prompt is too long"], Kind::Overflow),
    (&["input is too long"], Kind::Overflow),
    (&["greater than the context length"], Kind::Overflow),
    (&["exceeds the maximum number of tokens"], Kind::Overflow),
    (&["reduce the length of the messages"], Kind::Overflow),
    (&["api key not valid"], Kind::Key),
    (&["incorrect api key"], Kind::Key),
    (&["invalid_api_key"], Kind::Key),
    (&["authentication_error"], Kind::Key),
    (&["credit balance"], Kind::Quota),
    (&["not support tool"], Kind::NoTools),
    (&["support tool use"], Kind::NoTools),
    (&["tool", "--jinja"], Kind::NoTools),
    (&["unsupported param: tools"], Kind::NoTools),
    (&["enable-auto-tool-choice"], Kind::NoTools),
    (&["tool calling", "not supported"], Kind::NoTools),
    (&["function calling is not"], Kind::NoTools),
    (
        &["encrypted content is not supported"],
        Kind::Form(Quirk::NoEncryptedReasoning),
    ),
    (
        &["reasoning_content", "must be passed back"],
        Kind::Form(Quirk::ReasoningWithCalls),
    ),
    (
        &["reasoning_content", "missing"],
        Kind::Form(Quirk::ReasoningWithCalls),
    ),
    (&["signature"], Kind::Reasoning),
    (&["thinking", "block"], Kind::Reasoning),
    (&["encrypted", "content"], Kind::Reasoning),
    (&["reasoning", "item"], Kind::Reasoning),
    (&["reasoning_content"], Kind::Reasoning),
    (&["effort"], Kind::Form(Quirk::ThreeEfforts)),
    (&["thinking", "level"], Kind::Form(Quirk::ThreeEfforts)),
    (&["thinking", "budget"], Kind::Form(Quirk::ThreeEfforts)),
    (&["thinking", "support"], Kind::Form(Quirk::NoEffort)),
    (&["stream_options"], Kind::Form(Quirk::NoStreamOptions)),
    (
        &["max_tokens", "max_completion_tokens"],
        Kind::Form(Quirk::MaxCompletionTokens),
    ),
    (
        &["temperature", "support"],
        Kind::Form(Quirk::NoTemperature),
    ),
    (
        &["roles must alternate"],
        Kind::Form(Quirk::AlternatingRoles),
    ),
    (
        &["role 'user' after role 'tool'"],
        Kind::Form(Quirk::ReplyAfterResults),
    ),
    (
        &["tool call id", "length of 9"],
        Kind::Form(Quirk::ShortCallIds),
    ),
    (
        &["temperature", "deprecated"],
        Kind::Form(Quirk::NoTemperature),
    ),
    (&["response_format"], Kind::Form(Quirk::NoOutputSchema)),
    (&["output_config.format"], Kind::Form(Quirk::NoOutputSchema)),
    (&["response mime type"], Kind::Form(Quirk::NoOutputSchema)),
    (&["image"], Kind::Form(Quirk::NoImages)),
    (&["model_not_found"], Kind::UnknownModel),
    (&["model", "not found"], Kind::UnknownModel),
    (&["model", "not exist"], Kind::UnknownModel),
    (&["not a valid model"], Kind::UnknownModel),
    (&["invalid model"], Kind::UnknownModel),
    (&["unknown model"], Kind::UnknownModel),
];

/// The kind of an error with this status and body.
pub(super) fn classify(status: u16, body: &str) -> Kind {
    let body = body.to_lowercase();
    let mut wordings = WORDINGS
        .iter()
        .filter(|(parts, _)| parts.iter().all(|part| body.contains(part)));
    match (status, wordings.next().map(|(_, kind)| *kind)) {
        _ if body.contains("insufficient_quota") => Kind::Quota,
        (401, _) => Kind::Key,
        (402, _) => Kind::Quota,
        (408 | 409 | 429, _) => Kind::Passing,
        (413, _) if body.contains("per minute") => Kind::Quota,
        (413, _) => Kind::Overflow,
        // Local servers report a request that they cannot take as their own failure.
        (
            500..,
            Some(kind @ (Kind::Overflow | Kind::NoTools | Kind::Form(Quirk::AlternatingRoles))),
        ) => kind,
        (500.., _) if body.contains("image input is not supported") => Kind::Form(Quirk::NoImages),
        (500.., _) => Kind::Passing,
        (403, None | Some(Kind::Reasoning)) => Kind::Key,
        (_, Some(kind)) => kind,
        (404, None) if body.contains("model") => Kind::UnknownModel,
        (404 | 405, None) => Kind::Address,
        _ => Kind::Refused,
    }
}
