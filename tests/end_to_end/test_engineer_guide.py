"""Runs the commands of docs/guides/engineer.md on its example, and compares what they print."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support import needs

SERVER = """
long parse(long);
volatile long sink;
__attribute__((noinline)) void serve(long n) { sink += parse(n); }
int main(void) { for (int i = 0; i < 1000; i++) serve(i); }
"""
PARSE = """
volatile long state;
__attribute__((noinline)) void note(void) { state++; }
__attribute__((noinline)) long scan(long n) {
    register long kept asm("rbp") = n;
    for (long i = 0; i < 400000; i++) { state += i; asm("" : "+r"(kept)); }
    note();
    return kept + state;
}
long parse(long n) { return scan(n) + n; }
"""
GUIDE = needs.ROOT / "docs/guides/engineer.md"


def build():
    Path("server.c").write_text(SERVER)
    Path("parse.c").write_text(PARSE)
    gcc = [needs.tool("x86_64-linux-gnu-gcc"), "-O2", "-g"]
    subprocess.run([*gcc, "-fPIC", "-shared", "parse.c", "-o", "libparse.so"], check=True)
    flags = ["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer", "-Wl,-rpath,$ORIGIN,-z,now"]
    subprocess.run([*gcc, *flags, "server.c", "-L.", "-lparse", "-o", "server"], check=True)


def words(text):
    """Returns the words that are the same in every run. A stray sample can add a line or a name."""
    return re.findall(r"(?<![\w.-])[a-zA-Z-][\w.-]*[a-zA-Z]", re.sub(r"Linux \S+", "", text))


@pytest.mark.system
def test_commands_print_what_the_guide_shows(cli):
    build()
    sessions = "".join(re.findall(r"```console\n(.*?)```", GUIDE.read_text(), re.S))
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", sessions, re.M):
        program, *arguments = shlex.split(command)
        if program == "perf":
            if subprocess.run([needs.tool("perf"), "record", "-N", *arguments[1:]]).returncode:
                pytest.skip("this host forbids sampling")
            continue
        printed = cli(*arguments).out
        remaining = iter(words(printed))
        assert [word for word in words(shown) if word not in remaining][:1] == [], printed
