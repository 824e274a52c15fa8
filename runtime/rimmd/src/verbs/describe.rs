//! Prints the command line as data. `rimm` builds its verbs from it, and so repeats no option.

use std::any::TypeId;
use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, CommandFactory};
use rimm_error::Result;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args, _json: bool) -> Result<u8> {
    let mut root = crate::Cli::command();
    root.build();
    crate::output::document(command(&root));
    Ok(0)
}

fn command(command: &Command) -> Value {
    let arguments = command.get_arguments().filter(|argument| {
        let built_in = matches!(argument.get_action(), ArgAction::Help | ArgAction::Version);
        !built_in && !argument.is_hide_set()
    });
    let verbs = command.get_subcommands().filter(|v| !v.is_hide_set() && v.get_name() != "help");
    json!({
        "name": command.get_name(),
        "help": command.get_about().map(ToString::to_string),
        "example": command.get_after_help().map(ToString::to_string),
        "arguments": arguments.map(argument).collect::<Vec<_>>(),
        "verbs": verbs.map(self::command).collect::<Vec<_>>(),
    })
}

fn argument(argument: &Arg) -> Value {
    let is_list = argument.get_value_delimiter().is_some();
    let takes_value = argument.get_action().takes_values();
    let shows_default = takes_value && !argument.is_hide_default_value_set();
    let default = argument.get_default_values().first().filter(|_| shows_default);
    let metavar = argument.get_value_names().and_then(<[_]>::first).filter(|_| takes_value);
    json!({
        "name": argument.get_id().as_str(),
        "long": argument.get_long(),
        "short": argument.get_short(),
        "metavar": metavar.map(|name| name.as_str()),
        "help": argument.get_help().map(ToString::to_string),
        "type": if is_list { "text" } else { value_type(argument) },
        "repeats": matches!(argument.get_action(), ArgAction::Append) && !is_list,
        "required": argument.is_required_set(),
        "last": argument.is_last_set(),
        "default": default.map(|value| value.to_string_lossy()),
        "variable": argument.get_env().map(|name| name.to_string_lossy()),
    })
}

fn value_type(argument: &Arg) -> &'static str {
    let types = [
        (TypeId::of::<bool>(), "flag"),
        (TypeId::of::<PathBuf>(), "path"),
        (TypeId::of::<f64>(), "number"),
        (TypeId::of::<u8>(), "integer"),
        (TypeId::of::<u16>(), "integer"),
        (TypeId::of::<u32>(), "integer"),
        (TypeId::of::<u64>(), "integer"),
        (TypeId::of::<usize>(), "integer"),
        (TypeId::of::<i64>(), "integer"),
    ];
    let parsed = argument.get_value_parser().type_id();
    types.iter().find(|(id, _)| parsed == *id).map_or("text", |(_, name)| name)
}
