//! `ctxfold mcp`.

use std::path::{Path, PathBuf};

use ctxfold::{Recall, RecallRequest};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, MetaObject, PaginatedRequestParams, ServerCapabilities,
    ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::folder::Folder;
use crate::reader::{Reader, ReaderFlags};
use crate::terminal::tell;

const HANDLE: &str = "The handle in the first lines of the compacted context";
const FILE: &str = "The file that a search named, to read a message of it or to search only it";
const PAGE_TOKENS: usize = 2000;
/// A page of a folder's matches is as large as any other answer, and has to name their files.
const MATCHES_PER_PAGE: usize = 8;
/// Otherwise Claude Code leaves the tool out of its requests, and folds cannot name it.
const ALWAYS_LOAD: &str = "anthropic/alwaysLoad";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What a call with no handle searches: a transcript, a conversation, a fold's handle or a folder
    source: Option<PathBuf>,

    #[command(flatten)]
    pub(crate) reader: ReaderFlags,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    args.reader.check()?;
    if let Some(source) = &args.source {
        let is_stream = source.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        if is_stream || source == Path::new("-") {
            return Err(Failure::Usage(
                "SOURCE is read at every call, so it cannot be standard input or a pipe".into(),
            ));
        }
        if !source.is_dir()
            && let Err(failure) = args.reader.find(source, false).await
        {
            tell(format_args!("warning: {failure}"));
        }
    }
    let failed = |why: &dyn std::fmt::Display| Failure::Failed(format!("MCP failed: {why}"));
    match Server(args).serve(rmcp::transport::stdio()).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|why| failed(&why)),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(why) => Err(failed(&why)),
    }
}

/// It opens the store and the source at every call, since both may appear or grow while it runs.
struct Server(Args);

impl Server {
    fn tool(&self) -> Tool {
        let spec = Recall::tool();
        let mut schema = spec.parameters;
        schema["properties"]["handle"] = json!({"type": "string", "description": HANDLE});
        if self.0.source.is_none() {
            schema["required"] = json!(["handle"]);
        }
        if self.0.source.as_deref().is_some_and(Path::is_dir) {
            schema["properties"]["file"] = json!({"type": "string", "description": FILE});
        }
        Tool::new(spec.name, spec.description, schema.as_object().cloned().unwrap_or_default())
            .annotate(ToolAnnotations::new().read_only(true).open_world(false))
            .with_meta(MetaObject(JsonObject::from_iter([(ALWAYS_LOAD.into(), true.into())])))
    }

    async fn answer(&self, mut arguments: JsonObject) -> Result<String, Failure> {
        let handle = take_text(&mut arguments, "handle")?;
        let file = take_text(&mut arguments, "file")?;
        let request: RecallRequest = serde_json::from_value(arguments.into())
            .map_err(|why| Failure::Failed(format!("the arguments are wrong: {why}")))?;
        let missing = || Failure::Failed(format!("`handle` is missing. {HANDLE} is needed."));
        let recall = match handle {
            Some(handle) => self.0.reader.of_handle(&handle).await?,
            None => {
                let source = self.0.source.as_ref().ok_or_else(missing)?;
                match (self.0.reader.folder(source).await, file) {
                    (Some(folder), Some(file)) => Reader::Local(folder.file(&file)?),
                    (Some(folder), None) => return search_folder(&folder, &request),
                    (None, _) => self.0.reader.find(source, false).await?,
                }
            }
        };
        Ok(recall.answer(&request, PAGE_TOKENS).await?)
    }
}

/// Models fill in every field, and mean nothing by a blank one.
fn take_text(arguments: &mut JsonObject, key: &str) -> Result<Option<String>, Failure> {
    match arguments.remove(key).unwrap_or_default() {
        Value::String(text) => Ok(Some(text).filter(|text| !text.trim().is_empty())),
        Value::Null => Ok(None),
        _ => Err(Failure::Failed(format!("`{key}` must be a string"))),
    }
}

fn search_folder(folder: &Folder, request: &RecallRequest) -> Result<String, Failure> {
    if request.message.is_some_and(|number| number > 0) {
        return Err(Failure::Failed("`message` needs the `file` that the search named".into()));
    }
    let (query, page) = (request.query.as_deref().unwrap_or(""), request.page.unwrap_or(1).max(1));
    Ok(folder.search(query, page, MATCHES_PER_PAGE)?.to_text(PAGE_TOKENS))
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("ctxfold", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![self.tool()]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name != Recall::tool().name {
            let unknown = format!("there is no tool named {:?}", request.name);
            return Err(ErrorData::invalid_params(unknown, None));
        }
        let result = match self.answer(request.arguments.unwrap_or_default()).await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(failure) => CallToolResult::error(vec![ContentBlock::text(failure.to_string())]),
        };
        Ok(result.into())
    }
}
