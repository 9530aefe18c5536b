//! The files of each agent's plugin, whose source is in `plugins/`. They go in a folder from which the
//! agent loads whatever it finds, so none of its settings has to change.

use std::path::PathBuf;

use serde_json::json;

use crate::agents::folder;

const MARK: &str = "// Written by `ctxfold install`.";
const EXCHANGE: &str = include_str!("../plugins/exchange.ts");
const NODE: &str = include_str!("../plugins/node.ts");

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum PluginAgent {
    #[value(alias = "claude-code")]
    Claude,
    Opencode,
    Pi,
}

pub(crate) struct Plugin {
    pub(crate) agent_name: &'static str,
    pub(crate) folder: PathBuf,
    /// Each file's path and text. The first has the mark, and the last is the one that the agent finds.
    pub(crate) files: Vec<(PathBuf, String)>,
}

impl Plugin {
    /// The plugin that runs ctxfold as `program`.
    pub(crate) fn new(agent: PluginAgent, program: &str) -> Self {
        let (agent_name, plugins) = match agent {
            PluginAgent::Claude => {
                ("Claude Code", folder("CLAUDE_CONFIG_DIR", ".claude").join("skills"))
            }
            PluginAgent::Opencode => {
                ("opencode", folder("XDG_CONFIG_HOME", ".config").join("opencode").join("plugins"))
            }
            PluginAgent::Pi => {
                ("pi", folder("PI_CODING_AGENT_DIR", ".pi/agent").join("extensions"))
            }
        };
        let command = format!("{MARK}\nexport const command: string = {};\n", json!(program));
        let manifest = claude_manifest(program);
        let own: &[(&str, &str)] = match agent {
            PluginAgent::Claude => &[
                ("ctxfold/claude.ts", include_str!("../plugins/claude.ts")),
                ("ctxfold/hooks/hooks.json", "{\"modules\": [\"../claude.ts\"]}\n"),
                ("ctxfold/.claude-plugin/plugin.json", &manifest),
            ],
            PluginAgent::Opencode => &[
                ("ctxfold/node.ts", NODE),
                ("ctxfold/opencode.ts", include_str!("../plugins/opencode.ts")),
                ("ctxfold.ts", "export { ctxfold } from \"./ctxfold/opencode.ts\";\n"),
            ],
            PluginAgent::Pi => {
                &[("ctxfold/node.ts", NODE), ("ctxfold/index.ts", include_str!("../plugins/pi.ts"))]
            }
        };
        let shared = [("ctxfold/command.ts", &*command), ("ctxfold/exchange.ts", EXCHANGE)];
        let files =
            shared.iter().chain(own).map(|(name, text)| (plugins.join(name), (*text).into()));
        Self { agent_name, files: files.collect(), folder: plugins.join("ctxfold") }
    }

    pub(crate) fn is_installed(&self) -> bool {
        std::fs::read_to_string(&self.files[0].0).is_ok_and(|text| text.starts_with(MARK))
    }
}

fn claude_manifest(program: &str) -> String {
    let manifest = json!({
        "name": "ctxfold",
        "version": env!("CARGO_PKG_VERSION"),
        "description": "Folds the conversation in place of compacting it, and can recall what was folded",
        "author": {"name": "ctxfold"},
        "license": env!("CARGO_PKG_LICENSE"),
        "mcpServers": {"ctxfold": {"command": program, "args": ["mcp"]}},
    });
    format!("{manifest:#}\n")
}
