"""Which programs and files a shell script names."""

import re
import shlex
from collections.abc import Iterator

_HERE_DOCUMENT = re.compile(r"""<<-?\s*['"]?(\w+)['"]?([^\n]*\n).*?^\s*\1$""", re.DOTALL | re.MULTILINE)
_SUBSTITUTION = re.compile(r"(?:\$\((?!\()|`)\s*([\w./+-]+)")
_NO_COMMANDS = re.compile(r"^\s*#.*|\$\(\(.*?\)\)", re.MULTILINE)  # Comments and arithmetic.
_NAME = re.compile(r"[\w./+-]+")
_ASSIGNMENT = re.compile(r"\w+=")
_OPERATORS = "();<>|&\n"
_KEYWORDS = frozenset({"!", "{", "if", "then", "elif", "else", "while", "until", "do"})
_WRAPPERS = frozenset(
    {"command", "env", "exec", "nice", "nohup", "setsid", "stdbuf", "time", "timeout", "xargs"}
)
_BUILT_IN = re.compile(
    r"\.|break|case|cd|command|continue|done|echo|esac|eval|exec|exit|export|false|fi|for|kill|local|printf"
    r"|read|return|set|shift|test|trap|true|ulimit|umask|unset|wait"
)


def named_in(script: str) -> list[str]:
    """The words that stand where a command does, and absolute paths. Not all of them need exist."""
    script = _NO_COMMANDS.sub("", _HERE_DOCUMENT.sub(r"\2", script))
    names = [*_commands_and_paths(script), *_SUBSTITUTION.findall(script)]
    return [name for name in dict.fromkeys(names) if _NAME.fullmatch(name) and not _BUILT_IN.fullmatch(name)]


def _commands_and_paths(script: str) -> Iterator[str]:
    expects_command, previous, command = True, "", ""
    for word in _words(script):
        if word and not word.strip(_OPERATORS):
            expects_command = expects_command if word.strip("&") in ("<", ">", ">>") else True
        elif previous == "-c" and command.endswith("sh"):
            yield from _commands_and_paths(word)
        elif expects_command and not (
            word in _KEYWORDS or _ASSIGNMENT.match(word) or re.match(r"-|\d+\w?$", word)
        ):
            yield (command := word)
            expects_command = word in _WRAPPERS
        elif word.startswith("/"):
            yield word
        previous = word


def _words(script: str) -> Iterator[str]:
    lexer = shlex.shlex(script.replace("\\\n", ""), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        yield from lexer
    except ValueError:  # An open quote: the guest's shell will say so.
        return
