"""`registry --help` against a bare Python start."""

import sys

from benchmarks.timing import fastest, holds, installed

with installed() as python:
    commands = {"bare": [python, "-c", "pass"], "help": [python.with_name("registry"), "--help"]}
    seconds = fastest(commands, rounds=30)
sys.exit(not holds("--help / bare Python", seconds["help"], seconds["bare"], most=7))
