//! ATIF, the Agent Trajectory Interchange Format of Harbor's benchmarks: steps that each hold a
//! message, its calls and their results.

use super::builder::{Block, Builder};
use super::file::{File, keyword, objects, says};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::requests::{count_of, time_of};
use super::unknown::not_known;
use crate::error::Error;
use crate::json::{Node, Object};

#[derive(Debug)]
pub(super) struct Atif;

impl LogFormat for Atif {
    fn name(&self) -> &'static str {
        "atif"
    }

    fn title(&self) -> &'static str {
        "ATIF"
    }

    fn owns(&self, File { head, .. }: &File) -> bool {
        match head.string("schema_version") {
            Some(version) if version.starts_with("ATIF") => head.get("steps").is_some(),
            // The version may be left out.
            _ => {
                head.items("steps").first().and_then(|step| step.object()).is_some_and(|step| {
                    step.get("step_id").is_some() && step.get("source").is_some()
                })
            }
        }
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let records = file.list("steps")?;
        let steps = objects(&records);
        let agent = file.head.object("agent").unwrap_or_default();
        let mut settings = Settings::default();
        settings.set_model(agent.get("model_name"));
        steps.iter().for_each(|step| settings.set_model(step.get("model_name")));
        agent.items("tool_definitions").into_iter().for_each(|tool| settings.add_function(tool));

        let is_prompt = |step: &&Object| {
            keyword(step, "source") == "system"
                && step.get("observation").is_none()
                && step.get("message").is_some_and(Node::is_string)
        };
        let prompts = Vec::from_iter(steps.iter().take_while(is_prompt));
        for step in &prompts {
            settings.add_instructions(&step.string("message").unwrap_or_default());
        }
        // Harbor marks the steps of Claude Code's sub-agents.
        let is_sub_agents = |at: &usize| extra(&steps[*at]).is_true("is_sidechain");
        let mut own = Vec::from_iter(prompts.len()..steps.len());
        if !own.iter().all(is_sub_agents) {
            own.retain(|at| !is_sub_agents(at));
        }
        let replaces_context = |at: &usize| {
            let change = extra(&steps[*at]).object("context_management");
            change.is_some_and(|change| says(&change, "boundary", "replace"))
        };
        let compactions = Vec::from_iter(own.iter().copied().filter(replaces_context));
        let live = own.iter().copied().filter(|at| Some(at) >= compactions.last());
        let live = file.build(&records, live, add)?;
        let mut contents =
            Contents::of(file.build(&records, own, add)?, live, &compactions, settings);
        let next = file.head.get("continued_trajectory_ref");
        contents.warnings.extend(next.map(|name| format!("it goes on in {}", name.raw())));
        Ok(contents)
    }
}

fn add(builder: &mut Builder, step: &Object) -> Result<(), String> {
    let message = |of_text| content(step.get("message"), of_text);
    let mut open = Vec::new();
    match &*keyword(step, "source") {
        "user" => builder.user(message(Block::text)?),
        "system" => builder.user(message(Block::note)?),
        "agent" => {
            let reasoning = step.string("reasoning_content").unwrap_or_default();
            let mut blocks = Vec::from_iter(Block::thinking(&reasoning, None));
            blocks.extend(message(Block::text)?);
            for call in objects(&step.items("tool_calls")) {
                let named = call.string("tool_call_id").zip(call.string("function_name"));
                let (id, name) =
                    named.ok_or("a call needs \"tool_call_id\" and \"function_name\"")?;
                blocks.push(Block::call(&id, &name, call.get("arguments")));
                open.push(id.into_owned());
            }
            // The counts of several requests are summed.
            let is_one_request = count_of(step, "llm_call_count") <= Some(1);
            let tokens = step.object("metrics").and_then(|own| count_of(&own, "prompt_tokens"));
            builder.reply(blocks, time_of(step), tokens.filter(|_| is_one_request));
        }
        other => return Err(not_known("ATIF", "source", other)),
    }
    add_results(builder, &step.object("observation").unwrap_or_default(), open)
}

/// `open` has the ids of the step's calls. A result need not say which of them it is for.
fn add_results(
    builder: &mut Builder,
    observation: &Object,
    mut open: Vec<String>,
) -> Result<(), String> {
    let mut unnamed = Vec::new();
    for result in objects(&observation.items("results")) {
        let Some(id) = result.string("source_call_id") else {
            unnamed.push(result.get("content"));
            continue;
        };
        open.retain(|call| *call != id);
        let failed =
            ["is_error", "tool_result_is_error"].iter().any(|key| extra(&result).is_true(key));
        builder.result(&id, content(result.get("content"), Block::text)?, failed);
    }
    let is_paired = unnamed.len() == open.len();
    for (at, output) in unnamed.iter().enumerate() {
        match is_paired {
            true => builder.result(&open[at], content(*output, Block::text)?, false),
            false => builder.user(content(*output, Block::note)?),
        }
    }
    if !is_paired && !unnamed.is_empty() {
        open.iter().for_each(|id| builder.shared_result(id));
    }
    Ok(())
}

fn content(
    content: Option<Node>,
    of_text: fn(&str) -> Option<Block>,
) -> Result<Vec<Block>, String> {
    let read = |part: &Object| {
        let source = part.object("source").unwrap_or_default();
        let text = |key| source.string(key).unwrap_or_default();
        match &*part.string("type").unwrap_or_default() {
            "text" => Ok(of_text(&part.string("text").unwrap_or_default())),
            "image" | "audio" => Ok(Block::attachment(&text("media_type"), &text("path"))),
            other => Err(not_known("ATIF", "part", other)),
        }
    };
    match content {
        Some(parts) if parts.is_array() => {
            objects(&parts.items()).iter().map(read).filter_map(Result::transpose).collect()
        }
        text => Ok(Vec::from_iter(text.and_then(|text| of_text(&text.text())))),
    }
}

fn extra<'a>(holder: &Object<'a>) -> Object<'a> {
    holder.object("extra").unwrap_or_default()
}
