//! The command line, one file for each command.
//!
//! It may use every other folder. A command that fails prints one line to standard error and exits with 1.

mod acl_create;
mod acl_delete;
mod acl_flags;
mod acl_list;
mod bench;
mod cluster_drain;
mod cluster_elect;
mod cluster_rebalance;
mod cluster_recover;
mod cluster_status;
mod completions;
mod config_check;
mod connection;
mod consent;
mod consume;
mod data_repair;
mod data_verify;
mod flags;
mod group_delete;
mod group_describe;
mod group_gates;
mod group_history;
mod group_lift;
mod group_list;
mod group_reset;
mod growth_preview;
mod interrupt;
mod lines;
mod moving;
mod output;
mod produce;
mod record_printer;
mod serve;
mod settings;
mod topic_alter;
mod topic_create;
mod topic_delete;
mod topic_describe;
mod topic_list;
mod topic_trim;
mod tune;
mod user_delete;
mod user_list;
mod user_password;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A drop-in replacement for Apache Kafka that flushes every acknowledged write.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Arguments),
    /// Work on topics.
    #[command(subcommand)]
    Topic(TopicCommand),
    Produce(produce::Arguments),
    Consume(consume::Arguments),
    /// Work on consumer groups.
    #[command(subcommand)]
    Group(GroupCommand),
    /// Work on ACLs.
    #[command(subcommand)]
    Acl(AclCommand),
    /// Work on SCRAM users.
    #[command(subcommand)]
    User(UserCommand),
    Bench(bench::Arguments),
    /// Work on a cluster.
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Work on a stopped node's data folders.
    #[command(subcommand)]
    Data(DataCommand),
    /// Work on a node's configuration.
    #[command(subcommand)]
    Config(ConfigCommand),
    Tune(tune::Arguments),
    Completions(completions::Arguments),
}

#[derive(Subcommand)]
enum ConfigCommand {
    Check(config_check::Arguments),
}

#[derive(Subcommand)]
enum DataCommand {
    Verify(data_verify::Arguments),
    Repair(data_repair::Arguments),
}

#[derive(Subcommand)]
enum TopicCommand {
    Create(topic_create::Arguments),
    List(topic_list::Arguments),
    Describe(topic_describe::Arguments),
    Alter(topic_alter::Arguments),
    Trim(topic_trim::Arguments),
    Delete(topic_delete::Arguments),
}

#[derive(Subcommand)]
enum GroupCommand {
    List(group_list::Arguments),
    Describe(group_describe::Arguments),
    History(group_history::Arguments),
    Gates(group_gates::Arguments),
    Lift(group_lift::Arguments),
    Reset(group_reset::Arguments),
    Delete(group_delete::Arguments),
}

#[derive(Subcommand)]
enum AclCommand {
    Create(acl_create::Arguments),
    List(acl_list::Arguments),
    Delete(acl_delete::Arguments),
}

#[derive(Subcommand)]
enum UserCommand {
    /// Create a SCRAM user. The password is asked for, or is the first line of standard input.
    Create(user_password::Arguments),
    List(user_list::Arguments),
    /// Change a SCRAM user's password, which is asked for, or is the first line of standard input.
    Alter(user_password::Arguments),
    Delete(user_delete::Arguments),
}

#[derive(Subcommand)]
enum ClusterCommand {
    Status(cluster_status::Arguments),
    Rebalance(cluster_rebalance::Arguments),
    Drain(cluster_drain::Arguments),
    Elect(cluster_elect::Arguments),
    Recover(cluster_recover::Arguments),
}

pub fn run() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Topic(TopicCommand::Create(arguments)) => topic_create::run(&arguments),
        Command::Topic(TopicCommand::List(arguments)) => topic_list::run(&arguments),
        Command::Topic(TopicCommand::Describe(arguments)) => topic_describe::run(&arguments),
        Command::Topic(TopicCommand::Alter(arguments)) => topic_alter::run(&arguments),
        Command::Topic(TopicCommand::Trim(arguments)) => topic_trim::run(&arguments),
        Command::Topic(TopicCommand::Delete(arguments)) => topic_delete::run(&arguments),
        Command::Group(GroupCommand::List(arguments)) => group_list::run(&arguments),
        Command::Group(GroupCommand::Describe(arguments)) => group_describe::run(&arguments),
        Command::Group(GroupCommand::History(arguments)) => group_history::run(&arguments),
        Command::Group(GroupCommand::Gates(arguments)) => group_gates::run(&arguments),
        Command::Group(GroupCommand::Lift(arguments)) => group_lift::run(&arguments),
        Command::Group(GroupCommand::Reset(arguments)) => group_reset::run(&arguments),
        Command::Group(GroupCommand::Delete(arguments)) => group_delete::run(&arguments),
        Command::Acl(AclCommand::Create(arguments)) => acl_create::run(&arguments),
        Command::Acl(AclCommand::List(arguments)) => acl_list::run(&arguments),
        Command::Acl(AclCommand::Delete(arguments)) => acl_delete::run(&arguments),
        Command::User(UserCommand::Create(arguments)) => user_password::run(&arguments, true),
        Command::User(UserCommand::List(arguments)) => user_list::run(&arguments),
        Command::User(UserCommand::Alter(arguments)) => user_password::run(&arguments, false),
        Command::User(UserCommand::Delete(arguments)) => user_delete::run(&arguments),
        Command::Produce(arguments) => produce::run(&arguments),
        Command::Consume(arguments) => consume::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Completions(arguments) => completions::run(&arguments),
        Command::Cluster(ClusterCommand::Status(arguments)) => cluster_status::run(&arguments),
        Command::Cluster(ClusterCommand::Rebalance(arguments)) => cluster_rebalance::run(&arguments),
        Command::Cluster(ClusterCommand::Drain(arguments)) => cluster_drain::run(&arguments),
        Command::Cluster(ClusterCommand::Elect(arguments)) => cluster_elect::run(&arguments),
        Command::Cluster(ClusterCommand::Recover(arguments)) => cluster_recover::run(&arguments),
        Command::Data(DataCommand::Verify(arguments)) => data_verify::run(&arguments),
        Command::Data(DataCommand::Repair(arguments)) => data_repair::run(&arguments),
        Command::Config(ConfigCommand::Check(arguments)) => config_check::run(&arguments),
        Command::Tune(arguments) => tune::run(&arguments),
    };
    result.map_or_else(
        |error| {
            eprintln!("penstock: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_of_a_command_clash() {
        super::Cli::command().debug_assert();
    }
}
