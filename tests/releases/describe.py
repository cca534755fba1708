"""A script that prints, as JSON, the commands and settings of the `app` package on PYTHONPATH."""

import json
from importlib import import_module

import typer.main


def commands():
    group = typer.main.get_command(import_module("app.cli").cli)
    return {
        name: {flag: parameter.required for parameter in command.params for flag in parameter.opts}
        for name, command in group.commands.items()
    }


def settings():
    try:
        executor = import_module("app.integrations.xxl_job.settings")
    except ImportError:
        executor = import_module("app.xxl_job.settings")
    return {
        f"{kind.model_config['env_prefix']}{name}".upper(): field.is_required()
        for kind in (import_module("app.settings").Settings, executor.ExecutorSettings)
        for name, field in kind.model_fields.items()
    }


if __name__ == "__main__":
    print(json.dumps({"commands": commands(), "settings": settings()}))
