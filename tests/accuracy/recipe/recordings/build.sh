#!/bin/bash
# usage: build.sh ARCH SOURCE_DIR DEST_DIR [VARIANT...]   (one subdirectory per variant)
set -e
arch=$1 src=$(realpath $2); mkdir -p $3; top=$(realpath $3); shift 3
FP=-fno-omit-frame-pointer NOFP=-fomit-frame-pointer extra=
case $arch in
x86_64)   T=x86_64-linux-gnu; FP="$FP -mno-omit-leaf-frame-pointer";;
i686)     T=i686-linux-gnu; FP="$FP -mno-omit-leaf-frame-pointer"
          extra="-Wl,--dynamic-linker=/usr/$T/lib/ld-linux.so.2,-rpath,/usr/$T/lib";;
aarch64)  T=aarch64-linux-gnu; FP="$FP -mno-omit-leaf-frame-pointer";;
s390x)    T=s390x-linux-gnu; FP=-mbackchain; NOFP=-mno-backchain;;
riscv64)  T=riscv64-linux-gnu;;
ppc64le)  T=powerpc64le-linux-gnu;;
armhf)    T=arm-linux-gnueabihf; FP="-marm -mapcs-frame $FP"; NOFP="-mthumb $NOFP"; extra=-funwind-tables;;
mipsel)   T=mipsel-linux-gnu;;
mips64el) T=mips64el-linux-gnuabi64;;
esac
for v in "$@"; do
	CC="$T-gcc-12 $extra" ON=$FP MID=$FP
	BASE="-O2 -g -fasynchronous-unwind-tables -fno-optimize-sibling-calls -Wl,--build-id -ffile-prefix-map=$src=/usr/src/workload"
	case $v in
	all) ;;
	none) ON=$NOFP MID=$NOFP;;
	mixed) MID=$NOFP;;
	clang) CC="clang-19 --target=$T -Qunused-arguments" MID=$NOFP
		[ $arch != riscv64 ] || CC="$CC -fuse-ld=lld";;
	debugframe) ON=$NOFP MID=$NOFP BASE="$BASE -fno-asynchronous-unwind-tables -fno-unwind-tables";;
	pac) BASE="$BASE -mbranch-protection=standard" MID=$NOFP;;
	armfp) ON="-marm -fno-omit-frame-pointer" MID=$ON;;
	thumbfp) ON="-mthumb -fno-omit-frame-pointer" MID=$ON;;
	tools)
		$CC -O2 -fPIC -shared -o $top/bothchains.so $(dirname $0)/bothchains.c
		$CC -O2 -o $top/vdso $(dirname $0)/vdso.c
		continue;;
	esac
	mkdir -p $top/$v
	(cd $src; CC=$CC BASE=$BASE ON=$ON MID=$MID DEST=$top/$v sh make.sh)
done
