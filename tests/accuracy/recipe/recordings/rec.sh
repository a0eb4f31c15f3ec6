# Sourced on the recording machine (busybox sh is enough).  Results go to $OUT/NAME/.
W=/opt/workload
export DEBUGINFOD_URLS=

# plain NAME PERF-RECORD-ARGS...: perf as it is.  both NAME ARGS...: with bothchains.so
record() {
	preload=$1 name=$2; shift 2
	echo "== $name $(cut -d' ' -f1 /proc/uptime)"
	mkdir -p $OUT/$name
	echo "${preload:+LD_PRELOAD=$preload }perf record $*" > $OUT/$name/command
	(cd $OUT/$name; LD_PRELOAD=$preload perf record "$@")
}
plain() { record "" "$@"; }
both() { n=$1; shift; record $W/bothchains.so $n -m 16M "$@"; }

EV="-e cpu-clock -F 250"
MS=${MS:-80}  # milliseconds per phase
standard() {
	for v in "$@"; do both $PREFIX$v $EV --call-graph dwarf,8192 $W/$v/app $MS; done
}
users() {
	plain ${PREFIX}mixed-fp $EV -g $W/mixed/app $MS
	plain ${PREFIX}mixed-dwarf $EV --call-graph dwarf $W/mixed/app $MS
}
