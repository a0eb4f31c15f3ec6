#!/bin/sh
# The guest's first process. console.py reads the lines that start with "@guest".
# /guest holds the workload's `setup` and `command`, and `settings`, which sets period, samples and dump_size.

export PATH=/usr/local/bin:/usr/bin:/usr/sbin HOME=/root LANG=C.UTF-8
. /guest/settings
log=/guest/log

say() { echo "@guest $*"; }
show_log() { say log; tail -n 12 $log | tail -c 2000; echo; }
fail() { show_log; say failed "$1"; sleep 9; exit; }
send() { say file "$1"; base64 "/guest/$1"; say end; }

mount -t proc proc /proc && mount -t sysfs sysfs /sys && mount -t devtmpfs dev /dev || fail $?
mount -t cgroup2 cgroup /sys/fs/cgroup 2>/dev/null # journald exits without it.
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin; ln -s fd/1 /dev/stdout; ln -s fd/2 /dev/stderr
mkdir /dev/shm
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent # Else the kernel lowers the rate, as dumps take long.
ldconfig >/dev/null 2>&1

# The clock skips idle time, so a command that waits for ever gets here within seconds.
watch() {
    for seconds in 1 2 4 8 16 32; do sleep $seconds; show_log; done
    say stuck
}

# usage: step NAME COMMAND... Each starts from a copy of what the set-up left in /work.
step() {
    say step "$1"
    shift
    cd / && rm -rf /work && cp -a /guest/work /work && cd /work || fail $?
    watch &
    "$@" </dev/null >$log 2>&1 || fail $?
    kill $!
}

# usage: count STEP SCRIPT. Sets `count`: a nanosecond of the clock is one instruction.
count() {
    step "$1" perf stat -x, -e task-clock -o /guest/stat sh "$2"
    while IFS=, read -r _ _ event nanoseconds _; do
        case $event in task-clock*) count=$nanoseconds ;; esac
    done </guest/stat
}

count perf /guest/empty
empty=$count
step setup sh -e /guest/setup
cd / && rm -rf /guest/work && mv /work /guest/work
step warm-up sh /guest/command
count count /guest/command
say instructions $((count > empty ? count - empty : 0))

# An odd period does not keep step with a loop. Below this one, the kernel would do little but take samples.
: "${period:=$((count / samples > 50021 ? count / samples | 1 : 50021))}"
# With one CPU, perf needs priority (-r) to empty its buffer in time.
compress=-z
perf record -z -h 2>&1 | while read -r line; do case $line in *"unknown switch"*) exit 1 ;; esac; done || compress=
step sample perf record -q $compress -r 1 -m 8M --no-buildid-cache --no-buildid --buildid-mmap --no-bpf-event \
    -e cpu-clock:u -c "$period" --call-graph "dwarf,$dump_size" -o /guest/perf.data sh /guest/command

say step send
echo 1 >/proc/sys/kernel/printk # A message would land inside a line.
while IFS='- ' read -r start end rest; do
    case $rest in *'[vdso]')
        dd if=/proc/$$/mem of=/guest/vdso.so bs=4096 skip=$((0x$start / 4096)) \
            count=$(((0x$end - 0x$start) / 4096)) 2>/dev/null ;;
    esac
done </proc/$$/maps
send vdso.so
send perf.data
say done
sleep 9
