//! Calls a tool in the way that the request's own definitions ask for.

use ctxfold_testkit::{Answer, Api};
use serde_json::{Value, json};

const SHELLS: [&str; 5] = ["bash", "shell", "exec_command", "shell_command", "run_shell_command"];
/// Codex's tool that runs JavaScript, in which its other tools are functions.
const SCRIPT: &str = "exec";

pub(crate) struct Tools<'a>(Vec<Tool<'a>>);

struct Tool<'a> {
    name: &'a str,
    namespace: Option<&'a str>,
    schema: &'a Value,
}

impl<'a> Tools<'a> {
    pub(crate) fn of(api: Api, body: &'a Value) -> Self {
        let mut tools = Self(Vec::new());
        api.messages(body).iter().chain([body]).for_each(|holder| tools.add(holder, None));
        tools
    }

    fn add(&mut self, holder: &'a Value, namespace: Option<&'a str>) {
        let list = holder.get("functionDeclarations").unwrap_or(&holder["tools"]);
        for tool in list.as_array().into_iter().flatten() {
            if tool.get("functionDeclarations").is_some() {
                self.add(tool, None);
            }
            let tool = tool.get("function").unwrap_or(tool);
            let Some(name) = tool["name"].as_str() else { continue };
            if tool["type"] == "namespace" {
                self.add(tool, Some(name));
            } else {
                let schema = tool
                    .get("parameters")
                    .or(tool.get("parametersJsonSchema"))
                    .unwrap_or(&tool["input_schema"]);
                self.0.push(Tool { name, namespace, schema });
            }
        }
    }

    pub(crate) fn has_shell(&self) -> bool {
        self.run("").is_some()
    }

    pub(crate) fn run(&self, command: &str) -> Option<Answer> {
        let Some(shell) = SHELLS.iter().find_map(|name| self.named(name)) else {
            return self.script("exec_command", &json!({"cmd": command}), ".output");
        };
        let takes = |key: &str| shell.schema["properties"].get(key).is_some();
        let mut arguments = json!({if takes("cmd") { "cmd" } else { "command" }: command});
        if takes("description") {
            arguments["description"] = "Read the next gauge".into();
        }
        Some(shell.call(arguments))
    }

    pub(crate) fn call(&self, name: &str, arguments: Value) -> Option<Answer> {
        match self.named(name) {
            Some(tool) => Some(tool.call(arguments)),
            None => self.script(name, &arguments, ".content[0].text"),
        }
    }

    fn script(&self, function: &str, arguments: &Value, field: &str) -> Option<Answer> {
        let code = format!("text((await tools.{function}({arguments})){field});");
        Some(self.named(SCRIPT)?.call(code.into()))
    }

    fn named(&self, name: &str) -> Option<&Tool<'a>> {
        self.0.iter().find(|tool| tool.name.eq_ignore_ascii_case(name))
    }
}

impl Tool<'_> {
    fn call(&self, arguments: Value) -> Answer {
        self.namespace.into_iter().fold(Answer::call(self.name, arguments), Answer::in_namespace)
    }
}
