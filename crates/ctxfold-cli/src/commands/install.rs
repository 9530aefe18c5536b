//! `ctxfold install` and `ctxfold uninstall`.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::failure::Failure;
use crate::plugins::{Plugin, PluginAgent};
use crate::terminal::print;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The agent. Others have no way for a plugin to compact: use `ctxfold run` for those
    agent: PluginAgent,
}

pub(crate) fn install(args: &Args, program: Option<&Path>) -> Result<(), Failure> {
    let program = program.and_then(Path::to_str).ok_or_else(|| {
        Failure::Failed(
            "the path of this program is unknown or is not text, so no plugin could run it".into(),
        )
    })?;
    let plugin = Plugin::new(args.agent, program);
    let was_there = plugin.is_installed();
    if let Some((taken, _)) = plugin.files.iter().find(|(file, _)| file.exists() && !was_there) {
        return Err(Failure::at(taken, "ctxfold did not put it there, so nothing was changed"));
    }
    let mut account = format!(
        "{} the plugin for {}, in these files:\n",
        if was_there { "Updated" } else { "Installed" },
        plugin.agent_name
    );
    for (file, text) in &plugin.files {
        let folder = file.parent().unwrap_or(file);
        fs::create_dir_all(folder).map_err(|why| Failure::at(folder, why))?;
        fs::write(file, text).map_err(|why| Failure::at(file, why))?;
        account += &format!("  {}\n", file.display());
    }
    print(&format!(
        "{account}No setting was changed. From its next start, {} has {program} fold its conversations.\n\
         What is folded stays in ctxfold's store, unencrypted, until you delete it.\n",
        plugin.agent_name
    ))
}

pub(crate) fn uninstall(args: &Args) -> Result<(), Failure> {
    let plugin = Plugin::new(args.agent, "");
    if !plugin.is_installed() {
        let (name, folder) = (plugin.agent_name, plugin.folder.display());
        return print(&format!(
            "The plugin for {name} is not in {folder}, so nothing was changed.\n"
        ));
    }
    let mut account = format!("Removed the plugin for {}:\n", plugin.agent_name);
    // The file that marks it as ours goes last, so that a second try can finish the job.
    for (file, _) in plugin.files.iter().rev() {
        match fs::remove_file(file) {
            Ok(()) => account += &format!("  {}\n", file.display()),
            Err(why) if why.kind() == ErrorKind::NotFound => {}
            Err(why) => return Err(Failure::at(file, why)),
        }
        // A folder that still has other files stays.
        let folders =
            file.ancestors().skip(1).take_while(|folder| folder.starts_with(&plugin.folder));
        folders.for_each(|folder| _ = fs::remove_dir(folder));
    }
    print(&format!(
        "{account}No setting was changed. What it folded is still in the store: see `ctxfold store list`.\n"
    ))
}
