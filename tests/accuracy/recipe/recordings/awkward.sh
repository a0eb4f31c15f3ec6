# Sourced after rec.sh on x86_64: small recordings in the other shapes perf can produce.
A="$W/mixed/app 10"
both zstd $EV -z --call-graph dwarf,4096 $A
both threads-dir $EV --threads --call-graph dwarf,4096 $A
both regs-ip-sp-bp $EV --user-regs=ip,sp,bp --call-graph dwarf,4096 $A
both regs-ip-sp $EV --user-regs=ip,sp --call-graph dwarf,4096 $A
both dump-64 $EV --call-graph dwarf,64 $A
plain no-callgraph $EV $A
both two-events -e cpu-clock/freq=250/ -e page-faults/period=4/ --call-graph dwarf,4096 $A
both buildid-mmap $EV --buildid-mmap --call-graph dwarf,4096 $A
both fork-exec $EV --call-graph dwarf,4096 sh -c "$W/all/app 4; ($W/none/app 4); exec $W/mixed/app 4"

mkdir -p $OUT/pipe $OUT/killed
echo "LD_PRELOAD=$W/bothchains.so perf record $EV --call-graph dwarf,4096 -o - $A > perf.data" > $OUT/pipe/command
LD_PRELOAD=$W/bothchains.so perf record $EV --call-graph dwarf,4096 -o - $A > $OUT/pipe/perf.data

echo "LD_PRELOAD=$W/bothchains.so perf record -m 32 $EV --call-graph dwarf,4096 $W/mixed/app 60  (SIGKILL while recording)" > $OUT/killed/command
cd $OUT/killed
LD_PRELOAD=$W/bothchains.so perf record -m 32 $EV --call-graph dwarf,4096 $W/mixed/app 60 &
until [ $(cat perf.data 2>/dev/null | wc -c) -gt 250000 ]; do sleep 0.05; done
kill -9 $!
wait
sleep 3
# The truth comes from a copy whose header has the data size filled in.
python3 - <<'X'
import struct
b = bytearray(open('perf.data', 'rb').read())
start = end = struct.unpack_from('<Q', b, 40)[0]
while end + 8 <= len(b) and end + (n := struct.unpack_from('<H', b, end + 6)[0]) <= len(b):
    end += n
struct.pack_into('<Q', b, 48, end - start)
b[72:104] = bytes(32)
open('repaired.data', 'wb').write(b[:end])
X
