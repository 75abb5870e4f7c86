"""Runs a program that uses ONNX Runtime, from Python or through its C library, on Ingot."""

import argparse
import os
import shlex
import sys

from . import IMPORT_PATH, LIBRARY, OPTIONS_VARIABLE, with_first


def variables(options: str | None) -> dict[str, str]:
    # Preloading outranks the RPATH of programs that bring their own ONNX Runtime. The list of
    # libraries to preload cannot hold a space, but it takes a name to search for.
    preloaded = os.path.basename(LIBRARY) if " " in LIBRARY else LIBRARY
    return {
        "PYTHONPATH": with_first(IMPORT_PATH, "PYTHONPATH"),
        "LD_LIBRARY_PATH": with_first(os.path.dirname(LIBRARY), "LD_LIBRARY_PATH"),
        "LD_PRELOAD": with_first(preloaded, "LD_PRELOAD"),
        "ORT_DYLIB_PATH": LIBRARY,
    } | ({OPTIONS_VARIABLE: options} if options else {})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ingot.stand_in", description=__doc__)
    parser.add_argument(
        "--options", help="those of `ingot compile`, as in --options='--weights int8'"
    )
    parser.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        help="the program and its arguments; without one, the variables that it needs are printed",
    )
    words = sys.argv[1:]
    if words[:1] == ["--options"]:  # argparse would take a value such as --no-codegen for a flag
        words[:2] = ["=".join(words[:2])]
    arguments = parser.parse_args(words)
    settings = variables(arguments.options)
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        print(*(f"export {name}={shlex.quote(text)}" for name, text in settings.items()), sep="\n")
        return
    if command[0].endswith(".py"):
        command.insert(0, sys.executable)
    try:
        os.execvpe(command[0], command, os.environ | settings)
    except OSError as error:
        parser.error(f"cannot run {command[0]!r}: {error.strerror}")


if __name__ == "__main__":
    main()
