"""Dispatch to a command, and turn what goes wrong into one message."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from glff_timm import distributed
from glff_timm.cli.terminal import complain, say
from glff_timm.errors import GlffError

COMMANDS = {
    "fit": "make a classifier from a folder or a CSV of labelled photos",
    "predict": "classify files and folders",
    "score": "measure a classifier on labelled photos",
    "explain": "draw what decided one prediction",
    "embed": "write the embeddings of images",
    "export": "write a model or a classifier as one ONNX file",
    "evaluate": "measure a model on few-shot episodes",
    "pretrain": "train a ResNet-12 on base classes",
    "adapt": "fit the fusion to a frozen backbone",
    "convert": "put fusion on another project's ResNet-12 checkpoint",
    "cache": "show or clear the cache of view features",
}


def _dispatch(arguments: Sequence[str]) -> int:
    command = arguments[0] if arguments else "--help"
    if command == "--version":
        say(f"glff-timm {version('glff-timm')}")
    elif command in ("-h", "--help"):
        say("usage: glff COMMAND [--help] ...\n\nFew-shot image classification.\n")
        for name, purpose in COMMANDS.items():
            say(f"  {name:10}{purpose}")
    elif command not in COMMANDS:
        raise GlffError(f'there is no command "{command}". Choose from: {", ".join(COMMANDS)}.')
    else:
        # Each command imports only what it needs.
        with distributed.process_group():
            return import_module(f"glff_timm.cli.{command}").run(arguments[1:]) or 0
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        return _dispatch(sys.argv[1:] if arguments is None else arguments)
    except BrokenPipeError:
        # The reader has gone, and Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (GlffError, OSError) as error:
        complain(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        complain("stopped.")
        return 130
