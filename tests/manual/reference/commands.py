"""Builds docs/reference/commands.md from the same definitions as `--help`."""

import inspect
import re
import textwrap

import typer
from typer.core import TyperOption

from taintwise.cli.console import EXIT_INTERRUPTED, EXIT_PIPE_CLOSED
from taintwise.cli.main import COMMANDS, build_app
from taintwise.model.errors import ClusterError, InputError

_INTRODUCTION = f"""\
# Commands

`taintwise COMMAND --help` prints the same text as this page. Flags can be written as for kubectl, for example
`--force=true` or `-l=pool=old`.

## Exit codes

| Code | Meaning |
|---|---|
| 0 | Success. |
| 1 | There is a finding, a harmful outcome or a regression. With `--fail-on-unread`, also if input was not checked. |
| {InputError.exit_code} | The command line or an input file is not valid, or there is nothing to check. |
| {ClusterError.exit_code} | The cluster or a download source is unreachable or refuses access. |
| {EXIT_INTERRUPTED} | The command was interrupted, for example with Ctrl-C. |
| {EXIT_PIPE_CLOSED} | The program that read the output, such as `head`, closed the pipe. |
"""
# A flag, an environment variable or a name pattern in the help. Markdown would change such text outside backticks.
_LITERAL = re.compile(r"`[^`]*`|(?<![\w-])(--?[a-z][\w-]*|\$[A-Z_]+|[A-Z]+\[=[A-Z]+\])")


def all_commands():
    """Return every command by its full name, such as `export crd`."""
    root = typer.main.get_command(build_app(COMMANDS))
    commands = {}
    for name in COMMANDS:
        command = root.commands[name]
        if hasattr(command, "commands"):
            for subname, subcommand in command.commands.items():
                commands[f"{name} {subname}"] = subcommand
        else:
            commands[name] = command
    return commands


def commands_page():
    root = typer.main.get_command(build_app(COMMANDS))
    commands = all_commands()
    overview = ["## All commands", "", "| Command | What it does |", "|---|---|"]
    for name, command in commands.items():
        summary = command.help.partition("\n")[0]
        overview.append(f"| [{name}](#taintwise-{name.replace(' ', '-')}) | {summary} |")
    blocks = [_INTRODUCTION.rstrip(), "\n".join(overview), "These options go before any command:", _parameters(root)]
    for name, command in commands.items():
        blocks += _command_blocks(name, command)
    return "\n\n".join(blocks) + "\n"


def _command_blocks(name, command):
    """Return the Markdown blocks of one command: the heading, the usage, the help and the parameters."""
    context = command.context_class(command)
    usage = " ".join(["taintwise", name, *command.collect_usage_pieces(context)])
    blocks = [f"## taintwise {name}", f"```text\n{usage}\n```"]
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        # In a help text, \b marks a paragraph whose lines must stay as they are.
        if paragraph.startswith("\b\nExamples:\n"):
            examples = textwrap.dedent(paragraph.removeprefix("\b\nExamples:\n"))
            blocks.append(f"```sh\n{examples}\n```")
        elif paragraph.startswith("\b\n"):
            blocks.append(f"```text\n{paragraph[2:]}\n```")
        else:
            blocks.append(_as_markdown(paragraph))
    if command.params:
        blocks.append(_parameters(command))
    return blocks


def _parameters(command):
    """Return a Markdown list of the command's arguments and options."""
    items = []
    for parameter in command.params:
        if parameter.hidden:
            continue
        assert parameter.help, f"{parameter.name} of {command.name} has no help"
        sentences = [_as_markdown(parameter.help)]
        spelling = parameter.metavar
        if isinstance(parameter, TyperOption):
            spelling = ", ".join(parameter.opts)
            if not parameter.is_flag:
                spelling += " " + (parameter.metavar or "|".join(parameter.type.choices))
        if parameter.show_default and parameter.default not in (None, "") and parameter.default is not False:
            sentences.append(f"The default is `{parameter.default}`.")
        if parameter.envvar:
            sentences.append(f"The default is the environment variable `{parameter.envvar}`.")
        items.append(f"- `{spelling}`: {' '.join(sentences)}")
    return "\n".join(items)


def _as_markdown(text):
    return _LITERAL.sub(lambda match: f"`{match[1]}`" if match[1] else match[0], text)
