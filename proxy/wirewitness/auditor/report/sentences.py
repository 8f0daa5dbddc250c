"""These are the sentences for each topic of a fact, and for each reason to set a call aside.

A template is filled with the fact's values. `{size:character}` gives "1 character" or
"1,259 characters", and `{replies:reply/replies}` names an irregular plural.
"""

from collections.abc import Mapping
from string import Formatter
from typing import Any

from wirewitness.basics.text import count

_ADVICE = "{rule.provider} advises otherwise: {rule.says} ({rule.source})"

# Each topic's message, and the clause under which a report gathers findings of that topic.
SENTENCES: dict[str, tuple[str, str]] = {
    # A reply against what the agent saved.
    "reply-unsaved": ("The model sent {said}{ending}; {holder} none of it{returned}.", ""),
    "part-unsaved": ("The model sent {noun}; {holder} nothing of it.", ""),
    "shared-record": (
        "The reply shares one record with the call that it goes on in.",
        "the reply shares one record with its continuation",
    ),
    "summary-unsaved": (
        "The model wrote a summary of {size:character} to replace the history; {holder} {kept:,}.",
        "a compaction's summary is not saved whole",
    ),
    "summary-unsent": (
        "The model wrote a summary of {size:character} to replace the history; "
        "call {later} has {kept:,}.",
        "a compaction's summary is not sent whole",
    ),
    "scratch-work": (
        "Of a compaction's reply only the summary is kept, and not the scratch work around it.",
        "of a compaction's reply only the summary is kept",
    ),
    # A reply against a later request.
    "astray": (
        "Call {later} answers this reply's tool calls, and asks the server to go on from another "
        "reply, {named}.",
        "the id of the previous reply does not lead to it",
    ),
    "wrong-field": (
        "Call {later} sends this reply's thinking back in `{found}`, not in `{field}`.",
        "the thinking goes back in a field that the provider does not read",
    ),
    "off-its-call": (
        "Call {later} sends the signature of this reply's tool call back on another part.",
        "a signature is moved off its tool call",
    ),
    "own-block": (
        "Call {later} leaves out or changes the provider's own {blocks}.",
        "the provider's own blocks are not sent back whole",
    ),
    "own-block-advised": (
        "Call {later} leaves out or changes the provider's own {blocks}; " + _ADVICE + ".",
        "a block of the provider's own is not sent back whole; " + _ADVICE,
    ),
    "two-ids": ("Call {later} sends back the call to {tool} and its result under two ids.", ""),
    # What the user and the tools gave.
    "input-cut": (
        "{given} has {saved:character} on disk, and {sent:,} in the request, with no notice "
        "of a cut.",
        "it is cut on its way to the model, and nothing says so",
    ),
    "input-garbled": (
        "{given} is whole on disk, and the request has lost its characters outside ASCII.",
        "characters outside ASCII are lost on the way to the model",
    ),
    "input-unsent": (
        "{given} has {saved:character} on disk, and is not in the request.",
        "it never reaches the model",
    ),
    "input-shortened": (
        "{given} of {saved:character} is cut to {sent:,}, with a notice.",
        "cut with a notice",
    ),
    "input-replaced": (
        "{given} of {saved:character} has a part replaced by a notice.",
        "cut with a notice",
    ),
    "input-reworded": (
        "{given} has {saved:character} on disk, and is sent in another form, of {sent:,}.",
        "saved in one form and sent in another",
    ),
    "input-unsaved": (
        "The user's message of {sent:character} reached the model; {holder} it in no turn.",
        "the user's words are not saved",
    ),
    "attachment-unsent": (
        "The user's saved message has an attachment ({type}), and the request has none.",
        "the user's attachment never reaches the model",
    ),
    "image-unsent": (
        "A tool's saved result has a file ({type}); the request has none, and no notice of that.",
        "a tool's image never reaches the model",
    ),
    "image-replaced": (
        "A file in a tool's result ({type}) is replaced by a notice.",
        "replaced by a notice",
    ),
    # One request against the one before it.
    "orphan-call": (
        "The request has a call to {tool} without its result.",
        "a tool call is sent without its result",
    ),
    "orphan-call-saved": (
        "The request has a call to {tool} without its result, which is on disk.",
        "a tool call is sent without its result",
    ),
    "orphan-result": (
        "The request has a tool's result without its call.",
        "a result is sent without its tool call",
    ),
    "result-cut-later": (
        "An earlier tool result of {was:character} is now sent with {sent:,}, with no notice "
        "of a cut.",
        "an earlier result is cut, and nothing says so",
    ),
    "turns-missing": (
        "The request lacks {went}, which the request before it had and the transcript still has. "
        "No compaction, rewind or cancellation accounts for that.",
        "saved turns are missing from the request",
    ),
    "resume-incomplete": (
        "The conversation is resumed without {replies:,} of its {of:saved reply/saved replies}. "
        "No compaction or rewind accounts for that.",
        "saved turns are missing from a resumed conversation",
    ),
    "history-unsent": (
        "The file reads as one conversation, and the request lacks "
        "{replies:earlier reply/earlier replies}. They may be separate questions.",
        "earlier turns of the file are not sent",
    ),
    "results-replaced": (
        "{results:old tool result}, {amount}, replaced by a placeholder.",
        "replaced by a placeholder",
    ),
    "compaction": ("A compaction put a summary in place of {went}, {amount}.", "compaction"),
    "rewind": ("The conversation went back, leaving out {went}, {amount}.", "rewind"),
    "cancellation": ("After a cancellation, {went} left the history, {amount}.", "cancellation"),
    "placeholder": ("A notice took the place of {went}, {amount}.", "replaced by a notice"),
    "trimmed": ("The history was shortened by {went}, {amount}, with no notice.", "shortened"),
    # A gateway's two sides.
    "error-hidden": (
        "The provider answered with an error ({error}); the gateway closed call {near} as {stop}.",
        "the gateway passes an error on as a success",
    ),
    "cut-hidden": (
        "The provider's stream was cut; the gateway closed call {near} as {stop}.",
        "the gateway closes a cut stream as complete",
    ),
    "limit-hidden": (
        "The provider stopped at the token limit; the gateway closed call {near} as {stop}.",
        "the gateway hides a stop at the token limit",
    ),
    "effort-changed": (
        "The gateway changed the effort from {was} to {now} in call {far}.",
        "the gateway changes the effort",
    ),
    "budget-changed": (
        "The gateway changed the budget for thinking from {was} to {now} tokens in call {far}.",
        "the gateway changes the budget for thinking",
    ),
    "model-changed": (
        "The request asked for {asked}, and the gateway's call {far} asks for {passed}.",
        "the gateway asks for {passed} in place of {asked}",
    ),
    "switch-dropped": (
        "The gateway's call {far} lacks the thinking switch ({switch}).",
        "the gateway does not forward the thinking switch",
    ),
    "markers-dropped": (
        "The client's request has cache markers, and the gateway's call {far} has none.",
        "the gateway does not forward cache markers",
    ),
    "last-marker-dropped": (
        "The client's newest message has a cache marker, and in the gateway's call {far} it has "
        "none.",
        "the gateway does not forward the newest message's cache marker",
    ),
    "system-dropped": (
        "The gateway's call {far} lacks some of the system prompt: {now:,} of {was:character}.",
        "the gateway does not forward all of the system prompt",
    ),
    "tools-dropped": (
        "The gateway's call {far} lacks tools ({tools}).",
        "the gateway does not forward every tool",
    ),
    "schema-cut": (
        "In the gateway's call {far}, the schema of {tool} lacks {properties}.",
        "the gateway drops properties of a tool's schema",
    ),
    "description-cut": (
        "The description of {tool} has {was:character}, and the gateway's call {far} has {now:,}.",
        "the gateway cuts a tool's description",
    ),
    "file-dropped": (
        "{given} has an image or a file, and the gateway's call {far} lacks it.",
        "the gateway does not forward an image or a file",
    ),
    "text-dropped": (
        "{given} has {was:character}, and the gateway's call {far} has {now:,} of it.",
        "the gateway does not forward it whole",
    ),
    "error-flag-dropped": (
        "A tool's result is marked as an error, and in the gateway's call {far} it is not.",
        "the gateway drops a result's error flag",
    ),
    "turns-dropped": (
        "The gateway's call {far} lacks {pieces:earlier turn} that the client sent.",
        "the gateway drops earlier turns",
    ),
    "usage-forwarded": (
        "The provider counted {real:,} {kind} tokens, and the gateway reports {told:,}.",
        "the gateway's token counts are not the provider's",
    ),
    # What else went wrong.
    "refused": ('The provider refused the request{status}: "{error}"{reason}', "refused"),
    "retried": ("A failed attempt: {failure}, and call {retry} repeats it.", "retried attempts"),
    "failed": ("The call failed: {failure}.", "{failure}"),
    "cancelled": ("The client stopped the reply before it ended.", "the client stopped the reply"),
    "empty": ("The model sent an empty reply.", "the model sent an empty reply"),
    "no-text": (
        "No text was on the wire, so none could be saved.",
        "no text was on the wire",
    ),
    "token-limit": (
        "The provider stopped at the token limit.",
        "the provider stopped at the token limit",
    ),
    "token-limit-unsaid": (
        "The reply used exactly its limit of {limit:token}, although it says {stop}.",
        "the reply used exactly its limit of tokens",
    ),
    "token-limit-in-call": (
        "The reply used exactly its limit of {limit:token} and a tool call's arguments are cut, "
        "although it says {stop}.",
        "the token limit cut a tool call",
    ),
    "model-differs": (
        "The request asked for {asked}, and {answered} answered.",
        "{answered} answered in place of {asked}",
    ),
    "prompt-cut": (
        "A prompt of {characters:character} was counted as {counted:token}, so the server seems "
        "to have cut it. Give the model a larger context.",
        "the server counts far too few tokens for the prompt",
    ),
    "thought-anyway": (
        "The request says {switches}, and the model sent {size:character} of thinking anyway.",
        "thinking was switched off, and the model thought anyway",
    ),
    "limit-ignored": (
        "The request allows {limit:token}, and the model sent {output:,}.",
        "the limit on output tokens is not followed",
    ),
    "effort-unsent": (
        "The transcript says that the effort is {saved}, and the request has {switches}.",
        "the saved effort is not in the request",
    ),
    "system-unsent": (
        "The transcript has a system prompt of {saved:character}, and the request has none.",
        "the saved system prompt is not sent",
    ),
    "system-replaced": (
        "The transcript has a system prompt of {saved:character}, and the request has another.",
        "the saved system prompt is not sent",
    ),
    "system-left-out": (
        "The request before had a system prompt of {was:character}, and this one has none.",
        "the system prompt is no longer sent",
    ),
    "usage-saved": (
        "The transcript says {saved:,} {kind} tokens, where the provider counted {real:,}.",
        "the saved token counts are not the provider's",
    ),
    "input-repeated": (
        "The request has the same user message twice in a row.",
        "the user's message is sent twice",
    ),
    "damaged-record": (
        "The transcript has {lines:damaged line}; the first is at {place}.",
        "the transcript is damaged",
    ),
    "unread": (
        "{requests:request} to {url} looked like a model's, in an API that we cannot read. "
        "The verdict does not cover that.",
        "calls that we cannot read",
    ),
    "unopened-tunnel": (
        "Traffic to {host} was passed on unopened, as {why}. The verdict does not cover any model "
        "call that went that way.",
        "traffic that was passed on unopened",
    ),
    "cache-broken": ("", "the prompt cache was missed"),  # The cache package has the message.
    "cache-missed": ("The cache was missed, and {tokens:token} paid for again.", "cache missed"),
    "thinking-dropped": (
        "The provider kept earlier thinking in this request from the model ({why}).",
        "the provider kept earlier thinking from the model ({why})",
    ),
    # Why there is little or no thinking.
    "thinking-summary": (
        "The provider sends only a summary of the reasoning: {size:character}{billed}.",
        "the provider sends only a summary of the reasoning",
    ),
    "thinking-signed": (
        "The thinking came empty, with only a signature.",
        "the thinking came empty, with only a signature",
    ),
    "thinking-encrypted": (
        "The reasoning is encrypted, so the wire has no text of it either.",
        "the reasoning is encrypted, so the wire has no text of it either",
    ),
    "thinking-billed": (
        "The provider bills {billed_tokens:reasoning token} and sends no text of them.",
        "the provider bills reasoning tokens and sends no text of them",
    ),
    "thinking-off": (
        "Thinking was off in the request, so any reasoning is in the answer's own text.",
        "thinking was off in the request, and the model sent none apart from its answer",
    ),
    "no-reasoning-model": (
        "{model} is not a reasoning model, and sent no thinking.",
        "{model} is not a reasoning model, and sent no thinking",
    ),
    "no-thinking": ("The model sent no thinking.", "the model sent no thinking"),
}

# For a part that another view holds differently: who has it, and what there is to add.
COMPARISONS: dict[str, tuple[str, str]] = {
    "saved": ("{holder}", ""),
    "saved-no-place": ("{holder}", "its format has no place for that, which looks deliberate"),
    "saved-until-cut": ("{holder}", "the reply was cut off, and what was kept is its beginning"),
    "streamed": ("the streamed events add up to", ""),
    "sent-back": ("call {later} sends back", ""),
    "sent-back-refused": ("call {later} sends back", 'the provider refused that: "{later_error}"'),
    "sent-back-edited": ("call {later} sends back", "it is edited, perhaps on purpose"),
    "sent-back-advised": ("call {later} sends back", _ADVICE),
    "sent-back-unruled": ("call {later} sends back", "we know of no rule that forbids that"),
    "passed-on": ("the gateway, in call {near}, passed on", ""),
    "passed-on-no-field": (
        "the gateway, in call {near}, passed on",
        "the client's API has no field for that",
    ),
    "forwarded": ("call {near} sends it back, and the gateway forwards", ""),
}

HARMLESS = {
    "white-space": "only white space at the ends of blocks differs",
    "masked": "a key-shaped word is masked, and every other character is there",
    "surrounded": "all of it is there, with more around it",
    "mended": "the wire's arguments are not valid JSON, and the agent mended them",
    "defaults": "the agent adds the argument {detail}",
    "profile": "{detail}",
}

REASONS = {
    "side": "{kind}",
    "far-side": "the far side of a gateway",
    "kept-apart": "the agent keeps it apart from the turns",
    "errand": "it quotes a question under a system prompt of its own",
    "failure": "{failure}",
    "cancelled": "the client stopped the reply",
    "empty-reply": "the reply is empty",
    "in-flight": "the reply is still arriving",
    "still-running": "the agent is still running and may yet write it",
    "capture-damaged": "the capture is damaged there",
    "undecoded": "we could not decode the reply",
    "recorder-stopped": "the recorder stopped before the reply ended",
    "not-sent-back": "no later request sends it back",
    "no-transcript": "no transcript of it was found",
    "nothing-of-this-run": "the transcript has nothing of this run",
    "no-conversation": "its conversation is not in the transcript",
    "no-subagent": "its sub-agent's conversation is not in the transcript",
    "offshoot": "it looks like a side call of a kind that we don't know",
    "another-reply": "the turn in its place, at {place}, is another reply",
    "damaged-line": "the transcript is damaged at {place}",
    "unknown-record": "it is in a record that we don't know, at {place}",
    "unopened": "a value at {place} could hold it, and cannot be opened ({why})",
    "unknown-field": "it has text in a field that we don't know",
    "reply-not-shown": "this event stream has no place for anything in the reply",
    "part-not-shown": "this event stream leaves out {noun} by design",
    "copies-disagree": "the copies at {one} and {other} disagree",
    "saved-apart": "{noun} is saved at {place}, apart from the rest of the reply",
    "perhaps-rewritten": "it is saved with a change that some agents make on purpose ({rewrite})",
}

LAYERS = {
    "saving": "persistence: the agent had it, and did not save it",
    "sending": "request building: it is on disk, and was not sent",
    "parsing": "where the reply is read, before it is saved or sent back: the SDK, a parser or a "
    "filter",
    "gateway": "the gateway",
}

# What a sentence calls each thing that a finding can be about.
NOUNS = {
    "reply": "a whole reply",
    "thinking": "thinking",
    "opaque": "a signature or encrypted reasoning",
    "text": "text",
    "refusal": "a refusal",
    "tool_call": "a tool call",
    "server_tool": "a use of the provider's own tool",
    "citation": "a citation",
    "media": "a file",
    "input": "the user's input",
    "tool_result": "a tool's result",
    "history": "earlier turns",
    "request": "part of a request",
    "unknown": "a block that we don't know",
}

# Each fingerprint, by its name and variant.
CAUSES = {
    ("field-ignored", ""): "`{value}` is {left_out}",
    ("first-or-last-delta-only", "first"): "only the first delta is kept",
    ("first-or-last-delta-only", "last"): "only the last delta is kept",
    ("opening-piece-dropped", ""): "the first delta is missing",
    ("closing-piece-dropped", ""):
        "the last delta, which comes with the end of the reply, is missing",
    ("stopped-early", "last"): "the last delta is missing",
    ("stopped-early", "several"): "it stops before the stream does",
    ("mixed-chunk", ""): "of an event that carries two kinds, only one is read",
    ("deltas-doubled", ""): "every delta is taken twice",
    ("deltas-doubled", "mirrored"): "every delta is taken twice: the wire has it in two fields",
    ("snapshot-appended", "finished"): "the finished text is added to its deltas",
    ("snapshot-appended", "running"): "every running total is added",
    ("repeats-removed", ""): "a delta that equals the one before it is dropped",
    ("separator-inserted", ""): "the deltas are joined with {value}",
    ("blank-deltas-dropped", ""): "blank deltas are dropped",
    ("each-delta-trimmed", ""): "each delta is trimmed",
    ("utf-8-split", ""): "each read is decoded on its own",
    ("utf-8-split", "inferred"): "characters are cut between the agent's own reads (inferred)",
    ("mojibake", ""): "UTF-8 is read as {value}",
    ("unicode-line-split", ""):
        "events that hold U+2028, U+2029 or U+0085 are lost, as with `splitlines`",
    ("event-split-across-reads", ""): "events that are split between two reads are lost",
    ("length-cap", ""): "cut at {value}",
    ("length-cap", "argument"): "an argument is cut at {value}",
    ("parallel-calls-merged", ""): "the arguments of {value} parallel calls run together",
    ("arguments-emptied", ""): "the arguments are replaced by {{}}",
    ("arguments-emptied", "invalid"):
        "the arguments are replaced by {{}}, which hides that the wire's were not valid JSON",
    ("numbers-rounded", ""): "numbers pass through a 64-bit float",
    ("signature-dropped", ""): "the {payload} is dropped",
    ("signature-dropped", "field"): "the {payload} in `{value}` is dropped",
    ("signature-altered", "swapped"): "a block has another block's {payload}",
    ("signature-altered", "piece"): "only a piece of the {payload} is kept",
    ("signature-altered", "mask"): "a mask replaces some of the {payload}",
    ("signature-altered", "placeholder"): "a placeholder stands for the {payload}",
    ("blocks-merged-moved-or-filtered", "moved"): "blocks are kept in another order",
    ("blocks-merged-moved-or-filtered", "off-its-call"): "a signature is moved off its tool call",
    ("blocks-merged-moved-or-filtered", "left-out"): "whole blocks are left out or moved",
    ("blocks-merged-moved-or-filtered", "last-signature"): "only the last signature is kept",
    ("blocks-merged-moved-or-filtered", "redacted"): "redacted thinking is filtered out",
    ("blocks-merged-moved-or-filtered", "one-call"): "of several tool calls only one is kept",
    ("thinking-leaks-into-text", ""): "the thinking ends up in the answer's text",
    ("label-dropped", "id"): "a tool call no longer pairs with its result",
    ("label-dropped", "phase"): "the text is kept without its `phase`",
    ("turn-never-saved", ""): "the turn is never saved",
    ("turn-never-saved", "torn"): "its line is torn",
    ("interrupted", "reply"): "a cut reply is not saved",
    ("interrupted", "by-client"): "the reply was stopped or cancelled, and none of it was saved",
    ("interrupted", "part"): "of a cut reply, this part is not kept",
}  # fmt: skip


class _Filler(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec[:1].isalpha():
            return count(value, *format_spec.split("/"))
        return format(value, format_spec)


def fill(template: str, values: Mapping[str, Any]) -> str:
    return _Filler().vformat(template, (), values)
