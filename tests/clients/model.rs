//! A scripted model. It speaks Anthropic's Messages, OpenAI's Responses and Chat Completions, and Gemini's `generateContent`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::fixture::http::{Handler, Seen, reply};

/// The model's last words. No prompt and no echo of one holds them.
pub(crate) const FINISHED: &str = "Allfinished";

type Choice = Box<dyn FnOnce(&[String]) -> Step + Send>;

pub(crate) enum Step {
    /// A tool's name, and its arguments or its free-form input. It is called whether or not it was offered.
    Call(String, Value),
    /// A call that depends on the results so far.
    Given(Choice),
    /// What the owner does while the model thinks.
    Meanwhile(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
struct State {
    steps: VecDeque<Step>,
    calls: usize,
    /// The tools' definitions, as they were first offered.
    offered: Option<String>,
    results: Vec<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Model(Arc<Mutex<State>>);

struct Call {
    id: String,
    name: String,
    input: Value,
}

impl Model {
    pub(crate) fn script(&self, steps: impl IntoIterator<Item = Step>) {
        *self.0.lock().unwrap() = State { steps: steps.into_iter().collect(), ..State::default() };
    }

    /// What each call gave, as the model got it.
    pub(crate) fn results(&self) -> Vec<String> {
        self.0.lock().unwrap().results.clone()
    }

    pub(crate) fn offered(&self) -> String {
        self.0.lock().unwrap().offered.clone().unwrap_or_default()
    }

    pub(crate) fn handler(&self) -> impl Handler + use<> {
        let model = self.clone();
        move |request: &Seen| {
            let body = serde_json::from_slice(&request.body).unwrap_or(Value::Null);
            let events = match request.target.split('?').next().unwrap() {
                _ if request.method != "POST" => return reply(404, "", ""),
                path if path.ends_with("/messages") => model.messages(&body),
                path if path.ends_with("/responses") => model.responses(&body),
                path if path.ends_with("/chat/completions") => model.chat(&body),
                "/v1internal:streamGenerateContent" => vec![json!({ "response": model.gemini(&body["request"])[0] })],
                path if path.ends_with(":streamGenerateContent") => model.gemini(&body),
                _ => return reply(404, "", ""),
            };
            let name =
                |event: &Value| event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
            let stream: String = events.iter().map(|event| format!("{}data: {event}\n\n", name(event))).collect();
            reply(200, "content-type: text/event-stream\r\n", stream)
        }
    }

    /// Notes the last call's result, and gives the next call or text. A request with no tools only wants a title or the like.
    fn advance(&self, tools: Vec<&Value>, result: Option<&Value>) -> Result<Call, &'static str> {
        let state = &mut *self.0.lock().unwrap();
        if tools.is_empty() {
            return Err("Title");
        }
        state.offered.get_or_insert_with(|| json!(tools).to_string());
        if state.results.len() < state.calls {
            state.results.push(result.ok_or("No result")?.to_string());
        }
        loop {
            match state.steps.pop_front().ok_or(FINISHED)? {
                Step::Meanwhile(act) => act(),
                Step::Given(choose) => state.steps.push_front(choose(&state.results)),
                Step::Call(name, input) => {
                    state.calls += 1;
                    return Ok(Call { id: format!("call_{}", state.calls), name, input });
                }
            }
        }
    }

    fn messages(&self, body: &Value) -> Vec<Value> {
        let parts = items(&body["messages"]).flat_map(|message| items(&message["content"]));
        let result = parts.filter(|part| part["type"] == "tool_result").last().map(|part| &part["content"]);
        let loaded = items(&body["tools"]).filter(|tool| tool["defer_loading"] != true);
        let (block, delta, reason) = match self.advance(loaded.collect(), result) {
            Ok(Call { id, name, input }) => (
                json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
                json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
                "tool_use",
            ),
            Err(text) => {
                (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": text }), "end_turn")
            }
        };
        let (usage, id) = (json!({ "input_tokens": 1, "output_tokens": 1 }), items(&body["messages"]).count());
        let message = json!({ "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": body["model"],
            "content": [], "usage": usage });
        vec![
            json!({ "type": "message_start", "message": message }),
            json!({ "type": "content_block_start", "index": 0, "content_block": block }),
            json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage }),
            json!({ "type": "message_stop" }),
        ]
    }

    fn responses(&self, body: &Value) -> Vec<Value> {
        let tools = [body].into_iter().chain(items(&body["input"])).flat_map(|item| items(&item["tools"]));
        let result = items(&body["input"]).filter_map(|item| item.get("output")).last();
        let item = match self.advance(tools.collect(), result) {
            Ok(Call { id, name, input }) => {
                json!({ "type": "custom_tool_call", "call_id": id, "namespace": "functions", "name": name, "input": input })
            }
            Err(text) => json!({ "type": "message", "role": "assistant", "id": "m",
                "content": [{ "type": "output_text", "text": text }] }),
        };
        let id = format!("resp_{}", items(&body["input"]).count());
        let usage = json!({ "input_tokens": 1, "output_tokens": 1, "total_tokens": 2 });
        let start = json!({ "type": "message", "role": "assistant", "id": "m", "content": [] });
        let streamed = item.pointer("/content/0/text").map(|text| {
            [
                json!({ "type": "response.output_item.added", "output_index": 0, "item": start }),
                json!({ "type": "response.output_text.delta", "item_id": "m", "delta": text }),
            ]
        });
        let mut events =
            vec![json!({ "type": "response.created", "response": { "id": id, "created_at": 1, "model": "m" } })];
        events.extend(streamed.into_iter().flatten());
        events.push(json!({ "type": "response.output_item.done", "output_index": 0, "item": item }));
        events.push(json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }));
        events
    }

    fn chat(&self, body: &Value) -> Vec<Value> {
        let result = items(&body["messages"]).filter(|it| it["role"] == "tool").last().map(|it| &it["content"]);
        let (delta, reason) = match self.advance(items(&body["tools"]).collect(), result) {
            Ok(Call { id, name, input }) => {
                let function = json!({ "name": name, "arguments": input.to_string() });
                (json!({ "tool_calls": [{ "index": 0, "id": id, "function": function }] }), "tool_calls")
            }
            Err(text) => (json!({ "content": text }), "stop"),
        };
        vec![json!({ "id": "c", "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }] })]
    }

    fn gemini(&self, body: &Value) -> Vec<Value> {
        let tools = items(&body["tools"]).flat_map(|group| items(&group["functionDeclarations"]));
        let parts = items(&body["contents"]).flat_map(|content| items(&content["parts"]));
        let result = parts.filter_map(|part| part.pointer("/functionResponse/response")).last();
        let part = match self.advance(tools.collect(), result) {
            Ok(Call { name, input, .. }) => json!({ "functionCall": { "name": name, "args": input } }),
            Err(text) => json!({ "text": text }),
        };
        vec![json!({ "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }],
            "usageMetadata": { "promptTokenCount": 1, "totalTokenCount": 2 } })]
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
