import click


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that gives a shell tab completion.

    \b
    bash: eval "$(registry completion bash)"
    zsh:  eval "$(registry completion zsh)"
    fish: registry completion fish | source
    """
    from click.shell_completion import shell_complete

    root = context.find_root().command
    shell_complete(root, {}, "registry", "_REGISTRY_COMPLETE", f"{shell}_source")
