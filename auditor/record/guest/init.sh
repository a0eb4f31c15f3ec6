#!/bin/sh
# The guest's first process. console.py reads the lines that start with "@guest".
# /guest holds the workload's `setup` and `command`, and `settings`, in which boot.py says how to sample.

export PATH=/usr/local/bin:/usr/bin:/usr/sbin HOME=/root LANG=C.UTF-8
. /guest/settings
log=/guest/log errors=/guest/errors

say() { echo "@guest $*"; }
show_log() { say log; for file in $log $errors; do tail -n 6 $file | tail -c 1000; echo; done; }
fail() { show_log; say failed "$1"; sleep 9; exit; }
send() { say file "$1"; base64 "/guest/$1"; say end; }

: >$log >$errors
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
    "$@" </dev/null >$log 2>$errors || fail $?
    kill $!
}

# usage: count STEP SCRIPT. Sets `count`: a nanosecond of the clock is one instruction.
count() {
    step "$1" perf stat -x, -e task-clock -o /guest/stat sh "$2"
    while IFS=, read -r _ _ event nanoseconds _; do
        case $event in task-clock*) count=$nanoseconds ;; esac
    done </guest/stat
}

# A shell goes on, and may end with status 0, after a program inside a pipeline or a list could not start.
check_programs() {
    { tail -c 4000 $log; echo; tail -c 64000 $errors; } >/guest/tail
    while read -r line; do
        case $line in
        *[0-9]': '*': not found' | *': command not found' | *': error while loading shared libraries: '* | \
            /guest/*': line '[0-9]*': No such file or directory')
            echo "$line" >$errors
            fail 127 ;;
        esac
    done </guest/tail
}

count perf /guest/empty
empty=$count
say overhead "$empty"
step setup sh -e /guest/setup
check_programs
cd / && rm -rf /guest/work && mv /work /guest/work
step warm-up sh /guest/command
check_programs

# Random hash seeds make the runs differ. Count three, or up to six if they are over 0.05% apart; but only
# two of a long command.
runs=0 least=0 most=0
while :; do
    count count /guest/command
    say instructions $((count > empty ? count - empty : 0))
    runs=$((runs + 1))
    least=$((runs == 1 || count < least ? count : least)) most=$((count > most ? count : most))
    [ $runs -ge $((count > 2000000000 ? 2 : most - least > most / 2000 ? 6 : 3)) ] && break
done

# usage: record OPTION... Samples the command, and returns its status.
# The command tells perf to stop, and does not just exit: with several events perf spins while its child is
# exiting, which under -r would keep the child from the only CPU.
record() {
    rm -f /guest/status
    perf record -q $compress -m 64M --no-buildid-cache --no-buildid --buildid-mmap --no-bpf-event "$@" \
        sh -c '(. "$0"); echo $? >/guest/status; kill -INT $PPID' /guest/command
    read -r status </guest/status && return "$status"
}
compress=-z
perf record -z -h 2>&1 | while read -r line; do case $line in *"unknown switch"*) exit 1 ;; esac; done || compress=
mount -o bind /guest/empty /proc/kallsyms # Else perf reads the kernel's symbols each time, which is slow.

# An odd period does not keep step with a loop. Below this one, the kernel would do little but take samples.
: "${period:=$((count / samples > 50021 ? count / samples | 1 : 50021))}"
# With one CPU, perf needs priority (-r) to empty its buffer in time. One event cannot have both a stack dump
# and the kernel's chain, so there are two, which unwind/perf/twin_events.py joins. The buffer is large
# because their timers drift apart each time that perf wakes up.
step sample record -r 1 -c "$period" -o /guest/perf.data \
    -e "{cpu-clock/call-graph=dwarf,stack-size=$dump_size/u,cpu-clock/call-graph=fp/u}"

# Many samples without stacks show how often frames are made. The kernel allows no period under 10,000, of which
# taking the sample uses a quarter. The second clock keeps the first from falling into step with a loop.
period=$((count / cost_samples > 10007 ? count / cost_samples | 1 : 10007)) run=0
while [ $run -lt "$cost_runs" ] && [ $((run * count)) -lt $((cost_samples * 7000)) ]; do
    run=$((run + 1))
    step cost record -o /guest/cost-$run.data \
        -e "cpu-clock/period=$period/" -e "cpu-clock/period=$((period * 987 / 61))/"
done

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
while [ $run -gt 0 ]; do send cost-$run.data; run=$((run - 1)); done
say done
sleep 9
